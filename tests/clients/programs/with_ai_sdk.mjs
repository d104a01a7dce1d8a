// Usage: node with_ai_sdk.mjs plain|streamed QUESTION...
// One conversation, with the SDK on its defaults. It prints each answer on a line.
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [mode, ...questions] = process.argv.slice(2);
const model = createOpenAI({ baseURL: process.env.OPENAI_BASE_URL })(process.env.MODEL);
const weather = tool({
  description: "The weather in a city.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => `Sleet in ${city}`,
});

const messages = [];
for (const question of questions) {
  messages.push({ role: "user", content: question });
  const options = { model, messages, tools: { weather }, stopWhen: stepCountIs(2) };
  const result = mode === "streamed" ? streamText(options) : await generateText(options);
  console.log(await result.text);
  messages.push(...(await result.response).messages);
}
