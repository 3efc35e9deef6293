"""Where npusim keeps, for each user, what it can make again."""

import os
from pathlib import Path


def user_cache() -> Path:
    users = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("NPUSIM_CACHE") or Path(users, "npusim")).expanduser().absolute()
