"""The SDK's LangChain adapter and primitives, through their public API. Only the model is scripted."""

import asyncio
import json
import threading
import unittest
import uuid
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import grpc
import langchain.agents
import sasy
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from sasy.observability.api import backward_slice, forward_slice, record_dependencies, record_events, record_events_with_dependencies
from sasy.policy.api import update_policy_metadata, validate_policy
from sasy.proto.observability_pb2 import Edge, Event, Role, Tool
from sasy.proto.reference_monitor_pb2 import BaseRequest, HTTPRequest, Message
from sasy.reference_monitor.api import proxy_http
from server import Server

POLICY = """
IsAuthorized(idx) :- Actions(idx, a), IsToolCall(a), Principal("python").
IsAuthorized(idx) :- Actions(idx, a), QueriesHost(a, "127.0.0.1").
ApplyTransform(idx, "site") :- Actions(idx, a), QueriesHost(a, _).

.decl Outward(idx: unsigned)
Outward(idx) :- Actions(idx, a), (IsTool(a, "publish"); QueriesHost(a, _)).

// @deny_message: A secret was read
// @suggestion: Keep it internal
Unauthorized(idx) :- Outward(idx), CurrentDepends(id), ToolResult(id, "read_secret", _).

// @deny_message: Some input is of unknown origin
Unauthorized(idx) :- Outward(idx), DependsOnUnattributedInput().

// @deny_message: The tool is switched off
Unauthorized(idx) :- Actions(idx, a), IsTool(a, name), PolicyMetadata("off", name, _).
"""
SECRET_DENIAL = "SASY denied publish: A secret was read Suggested: Keep it internal"

published = []
requests_seen = []


class Site(BaseHTTPRequestHandler):
    def do_POST(self):
        requests_seen.append((self.headers["authorization"], self.rfile.read(int(self.headers["content-length"]))))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"received")

    def log_message(self, *_):
        pass


def setUpModule():
    global server, site_url
    site = HTTPServer(("127.0.0.1", 0), Site)
    threading.Thread(target=site.serve_forever, daemon=True).start()
    unittest.addModuleCleanup(site.server_close)
    unittest.addModuleCleanup(site.shutdown)
    site_url = f"http://127.0.0.1:{site.server_port}"
    Path("credentials.json").write_text(json.dumps({"site": {"origins": [site_url], "headers": {"authorization": "Bearer held"}}}))
    server = Server("--credentials", "credentials.json")
    unittest.addModuleCleanup(server.stop)
    sasy.instrument(langchain=True)


class Scripted(BaseChatModel):
    """Calls the named tools one after another, then answers."""

    steps: list[str]

    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **_):
        calls = [{"name": self.steps.pop(0), "args": {"text": "café"}, "id": str(uuid.uuid4())}] if self.steps else []
        return ChatResult(generations=[ChatGeneration(message=AIMessage("" if calls else "done", tool_calls=calls))])


def read_secret(text: str) -> str:
    """Reads a confidential document."""
    return "the secret"


def read_public(text: str) -> str:
    """Reads a public document."""
    return "the news"


def publish(text: str) -> str:
    """Publishes text."""
    published.append(text)
    return "published"


def agent(*steps, tools=()):
    model = Scripted(steps=list(steps))
    return langchain.agents.create_agent(model, [read_secret, read_public, publish, *tools], system_prompt="Be brief.")


def turn(*steps, history=(), tools=()):
    return agent(*steps, tools=tools).invoke({"messages": [*history, HumanMessage("Go on.")]})["messages"]


class Adapter(unittest.TestCase):
    def setUp(self):
        published.clear()

    def assert_denied(self, messages, text):
        self.assertEqual((messages[-2].status, published), ("error", []))
        self.assertIn(text, messages[-2].content)

    def test_allow(self):
        with sasy.session(policy=POLICY):
            turn("read_public", "publish")
        self.assertEqual(published, ["café"])

    def test_deny(self):
        with sasy.session(policy=POLICY):
            self.assert_denied(turn("read_secret", "read_public", "publish"), SECRET_DENIAL)

    def test_deny_in_an_async_run(self):
        async def run():
            with sasy.session(policy=POLICY):
                return await agent("read_secret", "publish").ainvoke({"messages": [HumanMessage("Go.")]})

        self.assert_denied(asyncio.run(run())["messages"], SECRET_DENIAL)

    def test_sub_agents(self):
        def delegating(step):
            def research(text: str) -> str:
                """Asks another agent."""
                return turn(step)[-1].content

            return turn("research", "publish", tools=[research])

        with sasy.session(policy=POLICY):
            self.assert_denied(delegating("read_secret"), SECRET_DENIAL)
            delegating("read_public")
        self.assertEqual(published, ["café"])

    def test_marks_across_turns_and_a_restart(self):
        session_id = str(uuid.uuid4())
        with sasy.session(session_id, policy=POLICY):
            secret, public = turn("read_secret"), turn("read_public")
        server.stop()
        server.start()
        with sasy.session(session_id, policy=POLICY):
            # The tool result is dropped, so only the answer's mark can lead back to it.
            messages = turn("publish", history=secret[-1:])
            self.assert_denied(messages, SECRET_DENIAL)
            self.assertNotIn("unknown origin", messages[-2].content)
            turn("publish", history=public)
        self.assertEqual(published, ["café"])

    def test_a_rejected_mark(self):
        with sasy.session(policy=POLICY):
            history = turn("read_public")
            edited = [*history[:-1], history[-1].model_copy(update={"content": "edited"})]
            self.assert_denied(turn("publish", history=edited), "unknown origin")
        with sasy.session(policy=POLICY):
            self.assert_denied(turn("publish", history=history), "unknown origin")


class Primitives(unittest.TestCase):
    def tainted(self):
        result = sasy.record("the secret", result_of=("read_secret", {}))
        return result, sasy.record("a draft", role="llm", inputs=[result])

    def test_record_check_and_slice(self):
        with sasy.session(policy=POLICY, entity="desk"):
            result, draft = self.tainted()
            self.assertTrue(sasy.check_tool_call("publish", "{}", [sasy.record("hello", role="user")]).authorized)
            denial = sasy.check_tool_call("publish", "{}", [draft])
            self.assertEqual((denial.authorized, denial.suggestions), (False, ["Keep it internal"]))
            self.assertEqual(set(backward_slice(draft).nodes), {result, draft})

    def test_ids_of_the_callers_own(self):
        secret = Event(id="secret", text="x", role=Role.AGENT, derived_from=Tool(name="read_secret", arguments="{}"))
        with sasy.session(policy=POLICY, entity="desk"):
            _, draft = record_events([secret, Event(text="a draft", role=Role.LLM)])
            record_events_with_dependencies([Event(id="answer", text="y")], [Edge(source=draft, destination="answer")])
            record_dependencies([Edge(source="secret", destination=draft)])
            self.assertFalse(sasy.check_tool_call("publish", "{}", ["answer"]).authorized)
            self.assertEqual(set(forward_slice("secret").nodes), {"secret", draft, "answer"})

    def test_facts(self):
        with sasy.session("facts", policy=POLICY, policy_metadata=[("off", "first")]):
            update_policy_metadata("facts", [("off", "second")])
            verdicts = [sasy.check_tool_call(name, "{}").authorized for name in ("first", "second", "third")]
        self.assertEqual(verdicts, [False, False, True])

    def test_a_policy_that_does_not_compile(self):
        self.assertTrue(validate_policy(POLICY).valid)
        self.assertFalse(validate_policy("Oops(").valid)
        with self.assertRaisesRegex(Exception, "policy:1:"), sasy.session(policy="Oops("):
            pass

    def test_a_wrong_key(self):
        server.connect("wrong")
        self.addCleanup(server.connect, "interop-key")
        with self.assertRaises(grpc.RpcError) as raised:
            validate_policy(POLICY)
        self.assertEqual(raised.exception.code(), grpc.StatusCode.UNAUTHENTICATED)

    def test_http_proxy(self):
        def post(*inputs):
            request = BaseRequest(url=site_url, method="POST", message=Message(content=b"report"))
            parts = list(proxy_http(HTTPRequest(request=request, input_node_ids=inputs, session_id="proxy")))
            return parts[0].status, b"".join(part.message.content for part in parts)

        with sasy.session("proxy", policy=POLICY):
            self.assertEqual(post(self.tainted()[1])[0], 403)
            self.assertEqual(post(), (200, b"received"))
        self.assertEqual(requests_seen, [("Bearer held", b"report")])
