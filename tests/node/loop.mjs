// A tool loop on the official Node SDKs that knows of memagent only its base URL.
import Anthropic from "@anthropic-ai/sdk";
import OpenAI from "openai";

const [root, api, form, model, steps] = process.argv.slice(2);
const streamed = form === "streamed";
const openai = new OpenAI({ apiKey: "node-key", baseURL: `${root}/v1` });
const anthropic = new Anthropic({ apiKey: "node-key", baseURL: root });
const parameters = { type: "object", properties: { command: { type: "string" } }, required: ["command"] };
const history = [{ role: "user", content: "List the files. Never touch tests/." }];
const goOn = { role: "user", content: "Go on." };

// Each takes one step, and returns the tool calls in it.
const step = {
  async chat() {
    const tools = [{ type: "function", function: { name: "shell", parameters } }];
    const body = { model, messages: history, tools, max_tokens: 40 };
    const completions = openai.chat.completions;
    const reply = await (streamed ? completions.stream(body).finalChatCompletion() : completions.create(body));
    const calls = reply.choices[0].message.tool_calls ?? [];
    const results = calls.map((call) => ({ role: "tool", tool_call_id: call.id, content: "ok" }));
    history.push(reply.choices[0].message, ...(calls.length ? results : [goOn]));
    return calls;
  },
  async responses() {
    const tools = [{ type: "function", name: "shell", parameters }];
    const body = { model, input: history, tools, max_output_tokens: 40 };
    const reply = await (streamed ? openai.responses.stream(body).finalResponse() : openai.responses.create(body));
    const calls = reply.output.filter((item) => item.type === "function_call");
    const results = calls.map((call) => ({ type: "function_call_output", call_id: call.call_id, output: "ok" }));
    history.push(...reply.output, ...(calls.length ? results : [goOn]));
    return calls;
  },
  async messages() {
    const body = { model, messages: history, tools: [{ name: "shell", input_schema: parameters }], max_tokens: 40 };
    const reply = await (streamed ? anthropic.messages.stream(body).finalMessage() : anthropic.messages.create(body));
    const calls = reply.content.filter((block) => block.type === "tool_use");
    const content = calls.map((call) => ({ type: "tool_result", tool_use_id: call.id, content: "ok" }));
    history.push({ role: "assistant", content: reply.content }, calls.length ? { role: "user", content } : goOn);
    return calls;
  },
}[api];

const seen = { replies: 0, calls: 0 };
for (; seen.replies < Number(steps); seen.replies++) seen.calls += (await step()).length;
console.log(JSON.stringify(seen));
