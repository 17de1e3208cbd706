"""`python -m torchrl_envs_ext` is the `torchrl-envs` command."""

from torchrl_envs_ext.cli.main import main

if __name__ == "__main__":
    raise SystemExit(main())
