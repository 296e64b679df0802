"""The log on standard error: one JSON object a line."""

import datetime
import json
import logging

from streamrep.core.records import Event

_USUAL = {*vars(logging.makeLogRecord({})), "message", "asctime", "color_message", "event"}


class JsonLines(logging.Formatter):
    """A record's `extra` become fields. An event is logged without its user, who may ask to be erased."""

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.datetime.fromtimestamp(record.created, datetime.UTC)
        line = {
            "time": time.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if isinstance(event := getattr(record, "event", None), Event):
            line |= {"message": event.reason, "event": event.kind}
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        extra = {name: value for name, value in vars(record).items() if name not in _USUAL}
        return json.dumps(line | extra, default=str)


def log_as_json(requests: bool) -> None:
    """Take over the process's logging. With `requests`, each HTTP request gets a line."""
    handler = logging.StreamHandler()
    handler.setFormatter(JsonLines())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    logging.getLogger("streamrep").setLevel(logging.INFO)
    logging.getLogger("streamrep.access").setLevel(logging.INFO if requests else logging.WARNING)
