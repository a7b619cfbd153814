"""Open WebUI's real server, with a stand-in for its model, used through its HTTP API."""

import json
import subprocess
import threading
from contextlib import ExitStack, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from uuid import uuid4

import httpx

from tests.programs.support import installed, offline
from tests.support.servers import free_port, wait_until

_ON = "USE_SLIM_DOCKER FROM_INIT_PY OFFLINE_MODE ENABLE_CHANNELS BYPASS_MODEL_ACCESS_CONTROL"
_OFF = """ENABLE_VERSION_UPDATE_CHECK ENABLE_OLLAMA_API ENABLE_OTEL ANONYMIZED_TELEMETRY
    ENABLE_PIP_INSTALL_FRONTMATTER_REQUIREMENTS"""


class _Model(BaseHTTPRequestHandler):
    def do_GET(self):
        self._reply({"data": [{"id": "echo"}]})

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "input" in asked:
            texts = asked["input"] if isinstance(asked["input"], list) else [asked["input"]]
            return self._reply({"data": [{"index": n, "embedding": [1, 2, 3]} for n in range(len(texts))]})
        reply = {"role": "assistant", "content": f"You said {asked['messages'][-1]['content'][-30:]}"}
        usage = {"prompt_tokens": 3, "completion_tokens": 4, "total_tokens": 7}
        return self._reply(
            {"choices": [{"index": 0, "message": reply, "finish_reason": "stop"}], "usage": usage}
        )

    def _reply(self, document):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(document).encode())

    def log_message(self, *_):
        pass


class OpenWebUi(ExitStack):
    def __init__(self, folder, url):
        super().__init__()
        self._folder, self._url, self._tokens = folder / "open-webui", url, {}
        self.has_vectors = url.startswith("postgresql")
        self.uploads = self._folder / "uploads"
        # Whose each request is, and what it asks for, in order to read back all that was written.
        self._written = []

    def start(self):
        model = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Model))
        threading.Thread(target=model.serve_forever, daemon=True).start()
        self.callback(model.shutdown)
        (self._folder / "static").mkdir(parents=True)
        port, model_url = free_port(), f"http://127.0.0.1:{model.server_port}"
        environment = offline(
            self._folder,
            **dict.fromkeys(_ON.split(), "true"),
            **dict.fromkeys(_OFF.split(), "false"),
            **dict.fromkeys(("OPENAI_API_BASE_URL", "RAG_OPENAI_API_BASE_URL"), model_url),
            DATABASE_URL=self._url,
            DATA_DIR=str(self._folder),
            STATIC_DIR=str(self._folder / "static"),
            WEBUI_SECRET_KEY="a key for this test and nothing else",
            RAG_EMBEDDING_ENGINE="openai",
            BYPASS_EMBEDDING_AND_RETRIEVAL=json.dumps(not self.has_vectors),
        )
        python, log = installed("open-webui") / "bin/python", self._folder / "server.log"
        command = [python, "-m", "uvicorn", "open_webui.main:app", "--host=127.0.0.1", f"--port={port}"]
        output = dict.fromkeys(("stdout", "stderr"), self.enter_context(log.open("w")))
        server = self.enter_context(subprocess.Popen(command, cwd=self._folder, env=environment, **output))
        self.callback(server.kill)
        self._http = self.enter_context(
            httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False)
        )

        def is_up():
            assert server.poll() is None, log.read_text()[-3000:]
            with suppress(httpx.ConnectError):
                return self._http.get("/health").is_success

        wait_until(is_up, "Open WebUI to start", seconds=400)
        self.admin = self._sign_up("admin")
        self._channel = self.post(self.admin, "v1/channels/create", name="all", access_grants=_EVERYONE)["id"]
        return self

    def add_user(self, name):
        return self._sign_up(name, self.admin)

    def _sign_up(self, name, admin=None):
        form = {"name": name, "email": f"{name}@example.test", "password": "a long password", "role": "user"}
        user = self.post(admin, "v1/auths/add" if admin else "v1/auths/signup", **form)
        self._tokens[user["id"]] = user["token"]
        return user["id"]

    def request(self, user, method, path, **options):
        headers = {"Authorization": f"Bearer {self._tokens[user]}"} if user else {}
        return self._http.request(method, f"/api/{path}", headers=headers, **options)

    def post(self, user, path, /, **form):
        response = self.request(user, "POST", path, json=form)
        assert response.is_success, (path, response.text)
        return response.json()

    def upload(self, owner, words):
        file = {"file": ("said.txt", words.encode(), "text/plain")}
        id = self.request(owner, "POST", "v1/files/?process_in_background=false", files=file).json()["id"]
        self._written.append((owner, f"v1/files/{id}"))
        return id

    def converse(self, _name, owner, words, file=None):
        """A chat with an upload, a reply and a rating."""
        chat = self.post(owner, "v1/chats/new", chat={"title": words, "history": {"messages": {}}})["id"]
        reply = self.say(owner, chat, words, [{"type": "file", "id": file or self.upload(owner, words)}])
        rating = {"data": {"rating": 1}, "snapshot": {"chat": {"title": words}}}
        meta = {"chat_id": chat, "message_id": reply}
        feedback = self.post(owner, "v1/evaluations/feedback", type="rating", meta=meta, **rating)["id"]
        self._written += [(owner, f"v1/chats/{chat}"), (owner, f"v1/evaluations/feedback/{feedback}")]
        return chat

    def say(self, user, chat, words, files=()):
        reply, message = str(uuid4()), {"id": str(uuid4()), "role": "user", "content": words}
        turn = {"id": reply, "parent_id": None, "user_message": message | {"files": list(files)}}
        self.post(user, "chat/completions", model="echo", messages=[message], chat_id=chat, **turn)
        return reply

    def remember(self, owner, words):
        """All that a person can write outside a chat."""
        file = self.upload(owner, words)
        note = self.post(owner, "v1/notes/create", title=words, data={"files": [{"id": file}]})["id"]
        self.post(owner, f"v1/notes/{note}/pin")
        self.post(owner, "v1/folders/", name=words)
        posts = f"v1/channels/{self._channel}/messages"
        post = self.post(owner, f"{posts}/post", content=words, data={"files": [{"id": file}]})["id"]
        self.post(owner, f"{posts}/{post}/reactions/add", name=words)
        calendar = self.post(owner, "v1/calendars/create", name=words)["id"]
        self.post(owner, "v1/calendars/events/create", calendar_id=calendar, title=words, start_at=1)
        chat = self.post(owner, "v1/chats/new", chat={"title": "tagged"})["id"]
        self.post(owner, f"v1/chats/{chat}/tags", name=words)
        if self.has_vectors:
            self.post(owner, "v1/memories/add", content=words)
        lists = "v1/notes/", "v1/folders/", posts, "v1/chats/all/tags", "v1/memories/"
        self._written += [(owner, path) for path in lists]

    def read(self):
        return [self.request(user, "GET", path).text for user, path in self._written]


_EVERYONE = [
    {"principal_type": "user", "principal_id": "*", "permission": each} for each in ("read", "write")
]
