// An ordinary agent of the Vercel AI SDK, which knows nothing of the proxy. It sends earlier output as references.

const { readFileSync } = require("node:fs");
const { openai } = require("@ai-sdk/openai");
const { stepCountIs, streamText, tool } = require("ai");
const { z } = require("zod");

const read = tool({
  description: "Read a file.",
  inputSchema: z.object({ path: z.string() }),
  execute: ({ path }) => readFileSync(path, "utf8"),
});

const [model, prompt] = process.argv.slice(2);
const result = streamText({
  model: openai(model),
  system: "You are a careful engineer.",
  prompt,
  tools: { read },
  stopWhen: stepCountIs(200),
});
result.response.then(({ messages }) => console.log(JSON.stringify(messages)));
