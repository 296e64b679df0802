"""What the dashboard's routes give, and to whom."""

from streamrep import Recommender

KEYS = {"STREAMREP_API_KEY": "all", "STREAMREP_VIEWER_KEY": "view"}
TOTALS = "overview", "placements", "experiments", "model"


def test_the_totals_name_no_person_and_take_no_event_from_a_client(serve):
    client, person = serve(Recommender(["tea", "jam"], rewards={"click": 1}), key=KEYS), "ana@example.org"
    owner, viewer = ({"Authorization": f"Bearer {key}"} for key in KEYS.values())
    arms = [{"name": "a", "share": 0.5}, {"name": "b", "share": 0.5}]
    requests = [
        {"type": "start_experiment", "name": "test", "arms": arms},
        {"type": "set_user", "user": person, "attributes": {"mail": person}},
        {"type": "recommend", "user": person, "page": person},
        *[{"type": "reward", "id": 0, "reward": "click"}] * 2,
        {"type": "note_import", "state": "failed", "message": f"row 3: {person} has no item"},
    ]
    client.post("/v1/batch", json={"requests": requests}, headers=owner)
    client.journal.agent._ledger.ignore(None, 0, "unread")
    replies = [client.get(f"/dashboard/totals/{name}", headers=viewer) for name in TOTALS]
    assert [(reply.status_code, "ana@" in reply.text) for reply in replies] == [(200, False)] * 4
    assert "The last import failed" in replies[0].text
    assert person in client.get("/dashboard/totals/overview", headers=owner).text
    for path in "search?what=user", "search?what=item", "items", "item?id=tea", 'try?body={"user":null}':
        statuses = [client.get(f"/dashboard/{path}", headers=key).status_code for key in (viewer, owner)]
        assert statuses == [403, 200], path
    assert [event["reason"] for event in client.post("/v1/stats", headers=owner).json()["events"]] == [
        "unread"
    ]


def test_a_bad_question_gets_a_clear_refusal(serve):
    client = serve()
    for path, words in {
        "totals/overview?span=ever": "span must be one of",
        "item?id=gone": "there is no item 'gone'",
        "try?body=[": "invalid JSON",
        "try?body=[]": "must be a JSON object",
        'try?body={"user":1,"k":101}': "at most 100",
        'try?body={"user":1,"colour":1}': "colour",
        "search?what=order": "what",
    }.items():
        reply = client.get(f"/dashboard/{path}")
        assert (reply.status_code, words in reply.json()["message"]) == (400, True), path
