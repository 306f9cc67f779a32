/** Runs an agent made of one copy of LangChain, and tells what was decided and what ran. */
module.exports = async function scenario({ createAgent, FakeToolCallingModel, tool }, run) {
  const ran = [];
  const define = (name) => tool(() => String(ran.push(name)), { name, schema: { type: "object" } });
  const toolCalls = [["publish"], ["read_secret"], ["publish"], []].map((names, turn) =>
    names.map((name) => ({ name, args: {}, id: `call_${turn}` })),
  );
  const agent = createAgent({
    model: new FakeToolCallingModel({ toolCalls }),
    tools: [define("read_secret"), define("publish")],
  });
  try {
    const { messages } = await run(() => agent.invoke({ messages: [{ role: "user", content: "go" }] }));
    return { ran, denied: messages.filter(({ status }) => status === "error").map(({ content }) => content) };
  } catch (error) {
    return { ran, error: error.code };
  }
};

module.exports.rules = `IsAuthorized(idx) :- Actions(idx, _).
// @deny_message: tainted
Unauthorized(idx) :- Call(idx, "publish"), CurrentDepends(id), ToolOutput(id, "read_secret").`;
