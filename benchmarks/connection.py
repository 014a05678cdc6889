"""An HTTP client that costs little beside the server that it times."""

import socket
from collections.abc import Callable

import httptools

JSON, PROTOBUF = "application/json", "application/x-protobuf"


class Refused(Exception):
    def __init__(self, status: int, body: bytes) -> None:
        super().__init__(f"HTTP {status}: {body[:300]!r}")
        self.status = status


class Connection:
    """One kept-alive connection to a port on loopback."""

    def __init__(self, port: int, key: str = "") -> None:
        self._socket = socket.create_connection(("127.0.0.1", port))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._headers = f"host: 127.0.0.1:{port}\r\n" + (f"authorization: Bearer {key}\r\n" if key else "")
        self._parser, self._complete = httptools.HttpResponseParser(self), False
        self._keep: Callable[[bytes], object] = len

    def call(
        self, method: str, path: str, body: bytes = b"", kind: str = JSON, into: Callable[[bytes], object] | None = None
    ) -> bytes:
        """The body of a 200. With `into`, it is passed there piece by piece instead."""
        pieces: list[bytes] = []
        self._keep, self._complete = into or pieces.append, False
        head = f"{method} {path} HTTP/1.1\r\n{self._headers}content-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
        self._socket.sendall(head.encode() + body)
        while not self._complete:
            if not (data := self._socket.recv(65_536)):
                raise ConnectionError("the server closed the connection")
            self._parser.feed_data(data)
        if (status := self._parser.get_status_code()) != 200:
            raise Refused(status, b"".join(pieces))
        return b"".join(pieces)

    def __enter__(self) -> "Connection":
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    def on_body(self, piece: bytes) -> None:
        self._keep(piece)

    def on_message_complete(self) -> None:
        self._complete = True
