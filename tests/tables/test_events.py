"""Orders and events: which rows are choices, whose they are, and what returns take back."""

import json

import pytest

from streamrep import InputError, Recommender
from streamrep.adapters.logs import replay
from streamrep.tables import read_history


@pytest.fixture
def kept(write):
    """A table's rows, parted by slashes, as what it leaves: user, item and any reward."""

    def kept(table, *rewards, name="table.csv", **options):
        history = read_history(write(table.replace("/", "\n") + "\n", name), rewards, **options)
        users = ["-" if user < 0 else history.users[user] for user in history.user]
        rewards = [""] * len(history) if history.reward is None else [f"={x:g}" for x in history.reward]
        rows = zip(users, history.item, rewards, strict=True)
        return " ".join(f"{user}:{history.items[item]}{reward}" for user, item, reward in rows)

    return kept


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("user,item,qty,time/u,a,2,1/u,b,2,1/v,a,2,1/u,a,-2,2/u,b,-1,2/w,c,-1,3", "u:b v:a"),
        ("user,item,qty,time/u,a,-1,1/u,a,1,2", "u:a"),  # of a purchase before the file began
        ("user,item,qty/u,a,2/u,b,2/u,c,2/u,a,(2)/u,b,2-", "u:c"),
        ("user;item;qty/u;a;1.000/u;b;2,5/u;a;-999", "u:a u:b"),
        ("user,item,qty/u,a,2 kg", "u:a"),
        ("user,item,qty/u,a,-1/u,b,1/u,a,1/u,c,0", "u:b"),
        ("invoice,user,item,qty/1,u,a,1/2,u,b,1/C3,u,a,1", "u:b"),
        ("user,item,amount/u,a,$5/u,b,$7/v,a,$5/u,a,-$5", "u:b v:a"),
        ("user,item,qty,type/u,a,1,Sale/u,b,1,Sale/u,a,1,Return", "u:b"),
        ("user,item,event/u,a,view/u,a,purchase/u,b,purchase/u,a,refund", "u:a u:b"),
        ("order_id,user,item,qty/1,,a,1/2,,a,1/1,,a,-1", "-:a"),
        ("order_id,user,item,qty/1,u,a,1/1,v,a,1/1,u,a,-1", "v:a"),
        (
            "order_id,user,item,status/1,u,a,Returned/1,u,b,/2,u,c,wc-cancelled/3,u,d,partially_refunded",
            "u:b u:d",
        ),
        ("order_id,user,item,time,status/1,u,a,1,sent/1,u,b,1,sent/1,u,a,2,returned", "u:b"),
        ("user,item,qty,returned/u,a,1,yes/u,b,1,no/u,c,1,0/u,d,1,", "u:b u:c u:d"),
        ("user,item,qty,returned_quantity/u,a,2,2/u,b,2,1/u,c,1,", "u:b u:c"),
        ("order_id,user,item,amount/1,u,a,5/1,u,b,5/1,u,,-2", "u:a u:b"),  # a discount undoes no order
        ("user,book_id,status/u,a,returned", "u:a"),
        ("user,item,event/u,a,borrow/u,a,return", "u:a u:a"),
        ("user,item,rating,qty,returned/u,a,1,1,yes/u,b,-3,1,no", "u:a=1 u:b=-3"),
    ],
)
def test_a_return_takes_back_its_purchase_and_nothing_else(table, rows, kept):
    assert kept(table) == rows


@pytest.mark.parametrize("name", ["Quantity", "Revenue", "Menge"])
def test_one_return_leaves_the_other_counts_as_they_are(name, kept):
    table = f"user,item,{name},time/u,a,1,1/u,a,2,2/u,b,1,3/u,c,40,4/u,d,1,5/u,a,-2.5,6"
    assert kept(table, reward=name) == "u:a=0.5 u:b=1 u:c=40 u:d=1"


def test_what_was_left_out_is_counted(write):
    path = write("user,item,quantity\nu,a,1\nu,a,-1\n,b,1\nguest,b,2\nv,,1\n")
    assert read_history(path).notes == [
        "Rows with no user (2) count as anonymous.",
        "Left out: rows with no item (1).",
        "Left out: returns (1).",
        "Left out: purchases that were taken back (1).",
    ]
    with pytest.raises(InputError, match=r"no rows but those that are left out: returns \(1\)"):
        read_history(write("user,item,quantity\nu,a,-1\n"))
    with pytest.raises(InputError, match="line 3, column 'item': 'Total' ends the table"):
        read_history(write("user,item,quantity\nu,a,1\n,Total,1\n"))


def test_guests_teach_the_items_and_are_not_kept(write):
    shop = Recommender(["a", "b"], seed=0)
    assert shop.warm_start(write("user,item\nu,a\n" + ",b\n" * 5)) == 6
    assert (shop.preview(None)[0].item, shop.agent.stats.tasks) == ("b", 1)
    bandit = write("user,item,click,propensity\nu,a,1,0.5\n,b,0,0.5\n")
    assert replay(bandit, policies=["catalogue", "adaptive"]).rows == 2


@pytest.mark.parametrize(
    ("table", "rows"),
    [
        ("order_id,user,item,time/1,u,a,5/1,,b,/2,,c,6", "u:a u:b -:c"),
        ("user_id,anonymous_id,item/,x,a/u,x,b/,y,c/v,z,d/w,z,d/,z,e", "u:a u:b y:c v:d w:d z:e"),
        ("user,item,rating/u,a,5/u,b,/u,c,NA/u,d,1", "u:a=5 u:d=1"),
        ("user,item,rating/u,a,", "u:a"),
        ("user,item/17.0,a/,b", "17:a -:b"),
        ("user,item,event,rating/u,a,view,/u,b,rate,5/u,c,rate,1", "u:a u:b"),
        ("user,item,event_type,event_value/u,a,rating,5/u,b,rating,1", "u:a=5 u:b=1"),
        ("user,item,event_type,event_value/u,a,watch,0.2/u,b,rating,1/u,c,rating,4", "u:a u:c"),
        ("user,item,event/u,a,impression/u,b,remove_from_cart/u,c,impression|click", "u:c"),
        ("user,item,event,click/u,a,impression,0/u,b,impression,1", "u:a=0 u:b=1"),
        ("user,video_id,action/u,a,view/u,b,skip", "u:a"),
        ("user,action,reward/u,left,1/u,right,0", "u:left=1 u:right=0"),
        ("customer_id,sku,product_id,product_name/u,s,p,Tea", "u:p"),
    ],
)
def test_rows_are_completed_or_left_out(table, rows, kept):
    assert kept(table) == rows


def test_a_kind_with_a_worth_is_kept(kept):
    assert kept("user,item,event/u,a,impression/u,b,skip/u,c,buy", "Impression", "buy") == "u:a u:c"


@pytest.mark.parametrize(
    ("column", "rewards"),
    [("FeedbackType", None), ("event_name", {"like": 1, "dislike": -1}), ("action", None)],
)
def test_dislikes_are_no_likes(column, rewards, write):
    rows = [f"u{n},bad,dislike\n" + f"u{n},good,like\n" * (n < 8) for n in range(20)]
    shop = Recommender(["bad", "good"], seed=0, rewards=rewards)
    shop.warm_start(write(f"user,item,{column}\n" + "".join(rows)))
    assert shop.preview("new")[0].item == "good"


def test_a_replay_finds_no_dislike_and_worths_with_no_kinds_are_noted(write):
    rows = "".join(f"u{n},a,like,1\nu{n},b,like,2\nu{n},c,dislike,2\n" for n in range(5))
    assert (
        replay(write("user,item,event,time\n" + rows), policies=["random"], since=2).ranking.hidden_likes == 5
    )
    (note,) = Recommender(rewards={"like": 1}).warm_start(write("user,item,how\nu,a,like\n")).notes
    assert "no column of kinds" in note


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("user,thing,action/u,a,view/u,b,like", "no item column.*'thing'"),
        ("user,clip_id,action/u,a,zap", "'action' and 'clip_id' could each be the item"),
        ("user,video_id,article_id/u,a,b", "'video_id' and 'article_id' could each be the item"),
        ("user,item,qty/u,a,2/u,a,-2 kg", "line 3, column 'qty': '-2 kg' is not a finite number"),
        ("user,item/7.01049E+16,a", "'7.01049E.16' is an id that a spreadsheet has rounded"),
        ('user,item/u,"[""a"",""b""]"', "is a list or an object"),
    ],
)
def test_a_guess_that_could_be_wrong_is_refused(table, message, kept):
    with pytest.raises(InputError, match=message):
        kept(table)


def test_nested_columns_are_named_by_their_path(kept):
    events = [
        {"who": {"n": 1}, "data": {"one": "a", "shown": [{"ref": "x"}]}},
        {"who": {"n": 2}, "data": {"cart": [{"ref": "b"}, {"ref": "c"}]}},
    ]
    table = "/".join(map(json.dumps, events))
    columns = {"user": "who.n", "item": ["data.one", "data.cart[].ref"]}
    assert kept(table, name="a.jsonl", columns=columns) == "1:a 2:b 2:c"
    with pytest.raises(InputError, match=r"no item column.*'data\.cart\.ref', 'data\.one'"):
        kept(table, name="a.jsonl", user="who.n")
    with pytest.raises(InputError, match="'colour' is not a role"):
        kept(table, name="a.jsonl", columns={"colour": "x"})


def test_an_empty_name_says_that_no_column_has_the_role(kept):
    assert (
        kept(
            "user,item,qty,rating,created_at/u,a,-1,5,soon",
            columns={"quantity": "", "reward": "", "time": ""},
        )
        == "u:a"
    )


def test_an_offset_may_follow_a_space(write):
    times = [
        "2023-11-14 17:13:20 -0500",
        "2023-11-15 03:43:20 +05:30",
        "2023-11-14 22:13:20 +0000 UTC",
        "2023-11-14 23:13:20.000000000 +0100 CET m=+0.5",
        "2023-11-14 22:13:20 UTC",
        "11/14/2023 6:43:20 PM -0330",
        "Tue Nov 14 2023 17:13:20 GMT-0500 (Eastern Standard Time)",
    ]
    for some in (times[:5], times):  # those that are ISO 8601 take a quicker way
        table = "user,item,time\n" + "".join(f"u,{at},{time}\n" for at, time in enumerate(some))
        assert read_history(write(table)).time.tolist() == [1.7e9] * len(some)


@pytest.mark.parametrize(
    ("history", "liked"),
    [
        (["t-1", "Jam - Large", "7"], {"7", "8"}),
        (["8", "9"], {"8", "9"}),  # the ids themselves, though 9 is a barcode too
        (["9", "10", "11"], {"7", "8", "9"}),
        (["Oil", "t-1"], {"7"}),  # two items have that title
    ],
)
def test_a_history_may_call_items_by_a_code_or_a_title(history, liked, write):
    items = "id,title,sku,barcode\n7,Tea,T-1,9\n8,Jam,,10\n9,Oil,,11\n6,Oil,,\n"
    shop = Recommender.from_table(write(items), seed=0)
    shop.warm_start(write("user,item\n" + "".join(f"u,{x}\n" for x in history)), skip_unknown=True)
    assert set(shop.items) - {place.item for place in shop.preview("u", 4, skip_seen=True)} == liked


def test_a_hidden_item_teaches_and_is_never_offered(write, tmp_path):
    items = write("id,hidden\na,no\nb,yes\nc,no\n", "items.csv")
    orders = write("user,item\nu,a\nu,b\nv,b\nv,c\n")
    shop = Recommender.from_table(items, seed=0)
    assert (shop.warm_start(orders), shop.items) == (4, ["a", "c"])
    assert {place.item for place in [*shop.recommend("w", 3), *shop.similar("a")]} == {"a", "c"}
    replay(orders, items=items, policies=["catalogue"], save=tmp_path / "warm.state")
    assert Recommender.load(tmp_path / "warm.state").items == ["a", "c"]


def test_a_column_of_dates_may_hold_a_spreadsheets_days(write):
    assert read_history(write("user,item,OrderDate\nu,a,45730.5\n")).time.tolist() == [1_741_953_600]
