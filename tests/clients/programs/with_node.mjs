// Usage: node with_node.mjs chat|responses plain|streamed
import OpenAI from "openai";

const [api, mode] = process.argv.slice(2);
const client = new OpenAI();
const model = process.env.MODEL;
const question = { role: "user", content: "What is the weather in Oslo?" };
const weather = ({ city }) => `Sleet in ${city}`;
const tool = {
  name: "weather",
  description: "The weather in a city.",
  parameters: { type: "object", properties: { city: { type: "string" } }, required: ["city"] },
};

if (api === "chat") {
  const tools = [{ type: "function", function: { ...tool, function: weather, parse: JSON.parse } }];
  const runner = client.chat.completions.runTools({ model, messages: [question], tools, stream: mode === "streamed" });
  console.log(await runner.finalContent());
} else {
  const ask = (input) => {
    const request = { model, input, tools: [{ type: "function", ...tool }] };
    return mode === "streamed" ? client.responses.stream(request).finalResponse() : client.responses.create(request);
  };
  const { output } = await ask([question]);
  const results = output
    .filter((item) => item.type === "function_call")
    .map(({ call_id, arguments: given }) => ({
      type: "function_call_output",
      call_id,
      output: weather(JSON.parse(given)),
    }));
  console.log((await ask([question, ...output, ...results])).output_text);
}
