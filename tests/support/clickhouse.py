"""ClickHouse for tests: the server in OTEL_FEEDBACK_TEST_CLICKHOUSE, or else chDB behind a thin HTTP front.

chDB is the real engine, but only one process can open it. The front lets several servers share it through the
driver's HTTP path. It speaks just enough of that protocol, and is no test of ClickHouse's own HTTP server.
"""

import base64
import email.parser
import io
import os
import queue
import re
import subprocess
import sys
import tempfile
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

PASSWORD = "s3cret/@pass"
ONE_SERVER = {"settle_ms": 0, "batch_ms": 0}

_TRANSPORT = {
    *("database", "query", "query_id", "wait_end_of_query", "client_protocol_version", "enable_http_compression"),
    *("send_progress_in_http_headers", "http_headers_progress_interval_ms"),
}
_INSERT = re.compile(rb"(INSERT INTO .*?) FORMAT (Native|MsgPack)\n", re.S)


class ClickHouse:
    """Gives the URLs of new databases, and drops them at the end."""

    def __init__(self, folder, real=True):
        self.folder, self.port, self.process, self.urls = folder, 0, None, []
        self.server_url = os.environ.get("OTEL_FEEDBACK_TEST_CLICKHOUSE") if real else None
        if not self.server_url:
            self.start()
            self.server_url = f"clickhouse://tests:{quote(PASSWORD, safe='')}@127.0.0.1:{self.port}?fsync=false"

    def start(self):
        command = [sys.executable, "-P", __file__, str(self.folder), str(self.port)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self.port = int(self.process.stdout.readline())

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def new_url(self, **options):
        parts = urlsplit(self.server_url)
        query = urlencode(dict(parse_qsl(parts.query)) | options)
        self.urls.append(f"{parts.scheme}://{parts.netloc}/otel_feedback_test_{uuid.uuid4().hex}?{query}")
        return self.urls[-1]

    def close(self):
        if self.process:
            return self.kill()
        from otel_feedback.store.clickhouse.address import parse_address
        from otel_feedback.store.clickhouse.database import Database

        db = Database(parse_address(self.server_url))
        cluster = f"ON CLUSTER '{db.address.options.cluster}'" if db.address.options.cluster else ""
        for url in self.urls:
            db.run(f"DROP DATABASE IF EXISTS {parse_address(url).database} {cluster} SYNC")
        return db.close()


class _Session:
    """chDB keeps the database and settings by connection, where HTTP sends them with each request."""

    def __init__(self, folder):
        import chdb

        self.connection, self.database, self.settings = chdb.connect(folder), "default", {}

    def run(self, sql, fields):
        parameters = {name[6:]: value for name, value in fields.items() if name.startswith("param_")}
        settings = {k: f"'{v}'" for k, v in fields.items() if k not in _TRANSPORT and not k.startswith("param_")}
        if (database := fields.get("database", "default")) != self.database:
            self.connection.query(f"USE `{database}`")
            self.database = database
        if settings != self.settings:
            changes = dict.fromkeys(self.settings, "DEFAULT") | settings
            self.connection.query("SET " + ", ".join(f"{name} = {value}" for name, value in changes.items()))
            self.settings = settings
        return self.connection.query(sql, "TabSeparated", params=parameters)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    wbufsize = -1

    def do_POST(self):
        fields, body = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True)), self._body()
        if self.headers["authorization"] != "Basic " + base64.b64encode(f"tests:{PASSWORD}".encode()).decode():
            return self._refuse("Code: 516. DB::Exception: Authentication failed. (AUTHENTICATION_FAILED)")
        if self.headers.get_content_type() == "multipart/form-data":
            form = email.parser.BytesParser().parsebytes(
                f"content-type: {self.headers['content-type']}\n\n".encode() + body
            )
            for part in form.get_payload():
                value = part.get_payload(decode=True)
                if len(value) > 128 * 1024:  # ClickHouse's http_max_field_value_size
                    return self._refuse("Code: 1000. Poco::Exception: Field value too long (POCO_EXCEPTION)")
                fields[part.get_param("name", header="content-disposition")] = value.decode()
            body = b""
        if "query" in fields:
            body = fields["query"].encode() + b"\n" + body
        session = self.server.idle.get()
        try:
            if insert := _INSERT.match(body):
                with tempfile.NamedTemporaryFile() as file:
                    file.write(body[insert.end() :])
                    file.flush()
                    sql = f"{insert[1].decode()} FROM INFILE '{file.name}' FORMAT {insert[2].decode()}"
                    result = session.run(sql, fields)
            else:
                result = session.run(body.decode(), fields)
            return self._reply(200, result.bytes())
        except RuntimeError as error:
            return self._refuse(str(error))
        finally:
            self.server.idle.put(session)

    do_GET = do_POST

    def _body(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.headers["transfer-encoding"] == "chunked":
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        if self.headers["content-encoding"] == "lz4":
            import lz4.frame

            with lz4.frame.open(io.BytesIO(body)) as frames:
                return frames.read()
        return body

    def _refuse(self, message):
        code = re.search(r"Code: (\d+)", message)
        self._reply(500, message.encode(), {"X-ClickHouse-Exception-Code": code[1] if code else "0"})

    def _reply(self, status, body, headers=None):
        self.send_response(status)
        for header in ({"Content-Length": len(body)} | (headers or {})).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def _serve(folder, port):
    ThreadingHTTPServer.request_queue_size = 128
    server = ThreadingHTTPServer(("127.0.0.1", port), _Handler)
    server.idle = queue.LifoQueue()
    for _ in range(8):
        server.idle.put(_Session(folder))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    print(server.server_port, flush=True)
    sys.stdin.read()  # ends with the tests, however they end
    os._exit(0)


if __name__ == "__main__":
    _serve(sys.argv[1], int(sys.argv[2]))
