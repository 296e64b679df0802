"""What the tests of state folders share."""

import errno
import json
import os
import shutil
import zlib

import numpy as np
import pytest

from streamrep import Recommender
from streamrep.policies import Adaptive
from streamrep.storage import segments, user_table

ITEMS = [f"item-{number}" for number in range(12)]

either_shop = pytest.mark.parametrize("kind", ["default", "features"])


def shop_of(kind, **settings):
    if kind == "default":
        return Recommender(ITEMS, seed=0, **settings)
    features = np.random.default_rng(0).normal(size=(len(ITEMS), 4))
    return Recommender(ITEMS, features, seed=0, policy=Adaptive(), **settings)


def visit(shop, user):
    """Two items, of which the second is left without a reward."""
    slate = shop.recommend(user, 2)
    shop.observe(slate[0].id, zlib.crc32(f"{user} {slate[0].item}".encode()) % 2)
    return slate


def crashed(folder):
    """A copy of the folder, as a crash at this moment would leave it."""
    number = len(list(folder.parent.iterdir()))
    return shutil.copytree(folder, folder.with_name(f"crash{number}"))


def full_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def lines_of(folder):
    return [
        json.loads(line) for path in segments.log_files(folder) for line in path.read_bytes().splitlines()
    ]


def holders(folder, text):
    """The names of the files that have those bytes."""
    return [path.name for path in folder.iterdir() if text.encode() in path.read_bytes()]


def store_plainly(monkeypatch):
    """Users' records are compressed, which would hide them from `holders`."""
    monkeypatch.setattr(user_table.isal_zlib, "compress", lambda data, _: zlib.compress(data, 0))


def unanswered(folder):
    """Let whatever was cut from the folder's log never have been synced, as in a crash."""
    (folder / "synced").unlink()


def flip(path, place, bit=4):
    data = bytearray(path.read_bytes())
    data[place] ^= bit
    path.write_bytes(data)
