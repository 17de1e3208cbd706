"""Research simulators for TorchRL: seeded, batched and fast.

Names are imported on first use, so that worker processes never load torch.
"""

import lazy_loader

__version__ = "0.4.0"

# __init__.pyi lists the names.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
