// The weather agent on the Vercel AI SDK. `make.py` runs it, with the name of a capture. It needs:
//   npm install ai@7 @ai-sdk/openai@4 @ai-sdk/otel ai6@npm:ai@6 openai6@npm:@ai-sdk/openai@3 ai5@npm:ai@5 \
//     openai5@npm:@ai-sdk/openai@2 zod @opentelemetry/{api,sdk-trace-node,exporter-trace-otlp-http}
import { trace } from "@opentelemetry/api";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { detectResources, envDetector, processDetector } from "@opentelemetry/resources";
import { BatchSpanProcessor, NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { z } from "zod";

const [, version, legacy] = process.argv[2].split("-");
const ai = await import(version === "7" ? "ai" : `ai${version}`);
const { openai } = await import(version === "7" ? "@ai-sdk/openai" : `openai${version}`);
const provider = new NodeTracerProvider({
  resource: detectResources({ detectors: [envDetector, processDetector] }),
  spanProcessors: [new BatchSpanProcessor(new OTLPTraceExporter())],
});
provider.register();
if (version === "7") {
  const { LegacyOpenTelemetry, OpenTelemetry } = await import("@ai-sdk/otel");
  ai.registerTelemetry(legacy ? new LegacyOpenTelemetry() : new OpenTelemetry());
}

const weather = ai.tool({
  description: "Look up the weather.",
  inputSchema: z.object({ city: z.string() }),
  execute: async ({ city }) => ({ Paris: "18 °C", Zürich: "11 °C" })[city],
});
const asked = {
  model: openai.chat("gpt-4o-mini"),
  system: "Be brief.",
  tools: { weather },
  topP: 0.5,
  stopWhen: ai.stepCountIs(3),
  experimental_telemetry: { isEnabled: true },
};
const attributes = { "runreg.task": "paris", "runreg.reward": 0.75 };
await trace.getTracer("weather").startActiveSpan("episode", { attributes }, async (span) => {
  const messages = [{ role: "user", content: "Weather in Paris and Zürich?" }];
  const result = await ai.generateText({ ...asked, messages });
  const history = [...messages, ...(result.responseMessages ?? result.response.messages)];
  await ai.streamText({ ...asked, messages: [...history, { role: "user", content: "Which is warmer?" }] }).consumeStream();
  span.end();
});
await provider.shutdown();
