"""Requests generated from the schema, valid and not, get the replies that it describes, and never a 5xx."""

import hypothesis
from slow import slow

EXAMPLES = 12


@slow
def test_generated_requests_never_fail_the_service(serve):
    import schemathesis  # of the `dev` extra
    from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

    client = serve()
    schema = schemathesis.openapi.from_dict(client.get("/openapi.json").json())
    client.post("/v1/recommend", json={"user": "0", "k": 4})
    statuses = set()
    for operation in (result.ok() for result in schema.get_all_operations()):
        if operation.method != "post":
            assert client.get(operation.path).status_code == 200
            continue
        modes = schemathesis.GenerationMode.POSITIVE, schemathesis.GenerationMode.NEGATIVE
        cases = hypothesis.strategies.one_of(operation.as_strategy(generation_mode=mode) for mode in modes)

        @hypothesis.settings(
            max_examples=EXAMPLES,
            derandomize=True,
            database=None,
            deadline=None,
            suppress_health_check=list(hypothesis.HealthCheck),
            phases=[hypothesis.Phase.generate],
        )
        @hypothesis.given(cases)
        def send(case):
            reply = case.call(base_url=str(client.base_url))
            assert reply.status_code < 500, reply.text
            case.validate_response(reply, checks=[status_code_conformance, response_schema_conformance])
            statuses.add(reply.status_code)

        send()
    assert {200, 400} <= statuses
