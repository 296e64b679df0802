"""Files whose checksum holds, and whose content is wrong. Kernels would follow it out of bounds."""

import hashlib
import json
import random
from pathlib import Path

import numpy as np
import pytest
from policy_table import DIM, POLICIES

from streamrep import Agent, Recommender, StateError
from streamrep.storage import statefile
from streamrep.storage.plain_data import LENGTHS

TESTS = Path(__file__).parents[1]
SAMPLES = TESTS / "states" / f"v{statefile.FORMAT_VERSION}"
CROWD = SAMPLES / "adaptive.crowd.state"
SHOP = TESTS / "serving" / "stored" / str(statefile.FORMAT_VERSION) / "recommender"


def places(node, path=""):
    """Every value below a node: its path, what holds it, and its key there."""
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield f"{path}.{key}", node, key
        yield from places(node[key], f"{path}.{key}")


def opened(path):
    sections = list(statefile.read(path))
    return sections, [place for name, node in sections for place in places(node, name)]


def load(sections, cls=Agent):
    model = cls.__new__(cls)
    model.__setstate__(statefile.dumps(sections))
    return model


def resized(array):
    """The array with one more axis, with other entries, and with each axis one longer and one shorter."""
    yield array[None]
    yield np.zeros(array.shape, np.int8)
    for axis, length in enumerate(array.shape):
        yield np.insert(array, length, 0, axis)
        if length:
            yield np.delete(array, -1, axis)


#: Arrays with an axis whose length is theirs to choose, or that are not used once the policy is built.
FREE = ("factor", "basis", "bases", "recent", "batch", "marks", "policy.")


@pytest.mark.parametrize("path", [*sorted(SAMPLES.glob("*.state")), SHOP], ids=lambda path: path.stem)
def test_an_array_of_another_shape_or_type_is_refused(path):
    sections, found = opened(path)
    arrays = {
        "".join(c for c in p[0] if not c.isdigit()): p for p in found if isinstance(p[1][p[2]], np.ndarray)
    }
    for name, holder, key in arrays.values():
        array, accepted = holder[key], []
        for holder[key] in resized(array):
            try:
                load(sections, Recommender if path == SHOP else Agent)
                accepted.append(holder[key])
            except StateError:
                pass
        holder[key] = array
        if not name.startswith("policy."):
            assert all(other.ndim == array.ndim and other.dtype == array.dtype for other in accepted), name
        assert not accepted or any(word in name for word in FREE), name


def first(found, ending):
    return next((holder, key) for name, holder, key in found if name.endswith(ending))


@pytest.mark.parametrize(
    ("ending", "entry", "value"),
    [
        *[("memory.head", name, 999) for name in ("width", "used")],
        *[
            ("memory.head", name, n)
            for name in ("capacity", "count", "raw", "contributed")
            for n in (-1, 999)
        ],
        *[("memory.head", "tests", value) for value in (-1.0, 1e300, np.nan)],
        ("memory.head", "used", 0),
        ("memory.head", "capacity", 2**31 - 1),
        ("memory.columns", -1, DIM + 1),
        ("memory.columns", -1, -1),
        ("memory.columns", 1, 0),
        *[("buffer.shared", name, value) for name in ("size", "first", "catch_all") for value in (-1, 9)],
        ("prior.variance", 0, np.nan),
        (".action.0", 0, DIM),
        (".action.0", 0, -1),
        (".pending.0", "id", 10**6),
        ("learner.space", "dim", DIM + 1),
        ("agent.settings", "dim", DIM + 1),
        ("learner.model", "components", []),
    ],
)
def test_a_size_or_index_out_of_range_is_refused(ending, entry, value):
    sections, found = opened(CROWD)
    holder, key = first(found, ending)
    holder[key][entry] = value
    with pytest.raises(StateError, match="is damaged: its content is not a valid state"):
        load(sections)


@pytest.mark.parametrize(("name", "entry", "value"), [("columns", 0, 4), ("starts", 1, 3), ("starts", 3, 9)])
def test_sparse_items_that_overrun_are_refused(name, entry, value):
    sections, _ = opened(SHOP)
    dict(sections)["recommender"]["catalogue"][name][entry] = value
    with pytest.raises(StateError, match="catalogue"):
        load(sections, Recommender)


def test_a_rank_past_the_scratch_space_is_refused_by_its_path():
    sections, found = opened(CROWD)
    holder, key = first(found, "prior.factor")
    holder[key] = np.zeros((DIM + 1, 50))
    with pytest.raises(StateError, match=r"model\.components\.estimate\.prior: its rank is more than"):
        load(sections)


def test_the_sizes_that_are_derived_are_not_trusted():
    sections, found = opened(CROWD)
    honest, (holder, key) = load(sections), first(found, "buffer.shared")
    for name in ("components", "top_rank", "rank"):
        holder[key][name] = 10**6
    assert use(load(sections)) == use(honest)


def use(agent):
    """Every kind of call, on the users and decisions that are there and on new ones."""
    rng, names = np.random.default_rng(0), list(agent._ledger.tasks)[:6]
    for number in list(agent._ledger.awaited()):
        agent.observe(number, 0.1)
    actions = []
    for name in names * 3:
        decision = agent.choose(task=name)
        agent.observe(decision.id, rng.normal())
        actions.append(decision.action.tolist())
    for name in names:
        agent.end_task(name)
    agent.observe(agent.choose(task="new").id, 1.0)
    return actions, agent.stats


def spoil(rng, holder, key):
    """Change a shape, an index, a count or a type, or leave a value out."""
    value, number = holder[key], rng.choice([-(2**31), -1, 0, 1, 2, 5, 9, 33, 200, 2**31 - 1])
    if isinstance(value, np.ndarray) and value.dtype.names:
        value[rng.choice([name for name in value.dtype.names if value[name].dtype.kind == "i"])] = number
    elif isinstance(value, np.ndarray) and value.dtype.kind == "i" and value.size and rng.random() < 0.7:
        value.flat[rng.randrange(value.size)] = number
    elif isinstance(value, np.ndarray):
        holder[key] = rng.choice(list(resized(value)))
    elif type(value) is int and rng.random() < 0.8:
        holder[key] = min(number, 200)
    elif rng.random() < 0.3:
        del holder[key]
    else:
        holder[key] = rng.choice([None, "text", [], {}, [[]], {"$kind": "cusum"}, {"$shared": "rng"}])


@pytest.mark.parametrize("stem", ["adaptive.crowd", "adaptive-adwin.crowd", "e2tc.crowd", *POLICIES])
def test_a_spoiled_file_is_refused_or_works(stem):
    rng, refused = random.Random(stem), 0
    for _ in range(trials := 80 if "crowd" in stem else 12):
        sections, found = opened(SAMPLES / f"{stem}.state")
        weights = [8 if isinstance(holder[key], np.ndarray) else 1 for _, holder, key in found]
        spoil(rng, *rng.choices(found, weights)[0][1:])
        try:
            agent = load(sections)
        except StateError:
            refused += 1
        else:
            use(agent)
    assert refused > trials / 4


def sealed(body):
    return body + hashlib.sha256(body).digest()


@pytest.mark.parametrize("path", [CROWD, TESTS / "states" / "v1" / CROWD.name], ids=["2", "1"])
def test_any_byte_changed_under_a_new_checksum_is_refused_or_loads(path, tmp_path):
    rng, body, refused = random.Random(0), path.read_bytes()[:-32], 0
    for _ in range(100):
        place = rng.randrange(10, rng.choice([60, 3_000, len(body)]))
        (tmp_path / "state").write_bytes(sealed(body[:place] + rng.randbytes(1) + body[place + 1 :]))
        try:
            Agent.load(tmp_path / "state")
        except StateError:
            refused += 1
    assert refused > 30


def test_format_1_is_checked_too(tmp_path):
    data = (TESTS / "states" / "v1" / "adaptive.state").read_bytes()
    size, array_size = LENGTHS.unpack_from(data, 14)
    for cut in ("buffer", "memory", "variance"):
        graph = json.loads(data[30 : 30 + size])
        holder = next(holder for name, holder, _ in places(graph) if name.endswith(f".{cut}.2.0"))
        holder[0] -= 3
        text = json.dumps(graph).encode()
        body = data[:14] + LENGTHS.pack(len(text), array_size) + text + data[30 + size : -32]
        (tmp_path / "state").write_bytes(sealed(body))
        with pytest.raises(StateError, match="not a valid state"):
            Agent.load(tmp_path / "state")
