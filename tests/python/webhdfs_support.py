"""Requests to a WebHDFS server, the gateway or Hadoop's own."""

from dataclasses import dataclass, field
from urllib.parse import quote

import requests

METHODS = {"APPEND": "POST", "CONCAT": "POST", "TRUNCATE": "POST", "DELETE": "DELETE"}


@dataclass
class WebHdfs:
    endpoint: str
    auth: tuple | None = None
    parameters: dict = field(default_factory=dict)

    @classmethod
    def of(cls, gateway):
        return cls(gateway.node.said["webhdfs"], tuple(gateway.keys.values()))

    @property
    def place(self):
        return self.endpoint.replace("http://", "webhdfs://")

    def send(self, op, path, body=None, **parameters):
        """The last answer, after any redirect."""
        is_read = op.startswith(("GET", "LIST", "OPEN", "CHECK"))
        method = METHODS.get(op, "GET" if is_read else "PUT")
        url = f"{self.endpoint}/webhdfs/v1{quote(path)}"
        query = (
            {"op": op} | self.parameters | {k.replace("_", "."): v for k, v in parameters.items()}
        )
        with requests.Session() as session:
            session.auth, session.trust_env = self.auth, False
            answer = session.request(method, url, query, allow_redirects=False, timeout=60)
            if answer.status_code == 307:
                answer = session.request(method, answer.headers["Location"], data=body, timeout=60)
        return answer

    def ask(self, op, path, body=None, **parameters):
        """The one value in its JSON, its bytes, or the name of its exception."""
        answer = self.send(op, path, body, **parameters)
        if not answer.content or "json" not in answer.headers["Content-Type"]:
            return answer.content
        ((name, value),) = answer.json().items()
        return value["exception"] if name == "RemoteException" else value

    def names(self, path):
        return [one["pathSuffix"] for one in self.ask("LISTSTATUS", path)["FileStatus"]]
