from pathlib import Path

SUPPORT = Path(__file__).resolve().parent
FIXTURES = SUPPORT.parent / "fixtures"
PROJECT = SUPPORT.parents[1]
