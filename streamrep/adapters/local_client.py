"""A client whose requests go straight to a journal or to shards in this process."""

from collections.abc import Mapping
from typing import Any

from streamrep.client import Client
from streamrep.serving.json_requests import parse
from streamrep.serving.request_methods import Calls


class LocalClient(Client):
    """A request that is refused raises, in a batch too."""

    def __init__(self, model: Calls) -> None:
        self._model = model

    def close(self) -> None:
        """The model is its owner's to close."""

    def _post(self, name: str, fields: Mapping[str, Any], patient: bool = False) -> dict[str, Any]:
        if name == "batch":
            return {"replies": [self._post(each["type"], each) for each in fields["requests"]]}
        request = parse({**fields, "type": name, "key": None})
        return request.reply(self._model.run(request))
