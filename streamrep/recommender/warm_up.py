"""Getting the compiled code ready before a service takes its first request."""

import numpy as np

from streamrep.recommender.default_state import CatalogueState
from streamrep.recommender.model.history import Past, learn_choices
from streamrep.recommender.model.user import User
from streamrep.recommender.recommender import Recommender, state_of


def warm_up() -> None:
    """Run the model's kernels on a toy shop, so that no request waits for them to load or compile."""
    items = {item: {"kind": f"kind {item % 3}", "price": item} for item in range(420)}
    toy = Recommender(items, seed=0, default_reward=0, max_pending=8)
    state, rows = state_of(toy), np.arange(60)
    assert isinstance(state, CatalogueState)
    past = Past(rows % 6, rows * 7 % 12, rows.astype(np.float64), np.ones(60))
    learn_choices(state.model, [User(key + 1) for key in range(6)], past, False, 0.0, lambda _: None)
    for user in range(8):
        toy.set_user(user, {"group": f"group {user % 2}"})
        toy.observe(toy.recommend(user, 4, context={"hour": user})[1].id, 1)
        toy.feedback(user, user, 1)
        toy.retire_items(range(12, 420 * (user == 3)))
    toy.recommend(0, 2, strategy="similar", recent_items=[1], pin={2: 0})
    toy.explain(0, toy.similar(0, 1)[0].item)
