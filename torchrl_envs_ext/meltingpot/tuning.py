"""`python -m torchrl_envs_ext.meltingpot.tuning` prints the hashes of the installed Lua."""

import json

from torchrl_envs_ext.meltingpot.stock import checked

if __name__ == "__main__":
    print(json.dumps(checked.installed_hashes(), indent=2))
