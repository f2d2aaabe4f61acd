// The official client's part of benches/proxy.rs, which gives the plan and reads the times.

import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

const { routes, request, turns, callsInATurn } = JSON.parse(process.argv[2]);

const runs = [];
for (const [command, ...args] of routes) {
  const client = new Client({ name: "round-trips", version: "1.0.0" });
  await client.connect(new StdioClientTransport({ command, args, stderr: "ignore" }));
  await client.listTools();
  runs.push({ client, micros: [] });
}
for (let turn = 0; turn < turns; turn++) {
  for (const run of runs) {
    for (let call = 0; call < callsInATurn; call++) {
      const began = performance.now();
      const result = await run.client.callTool(request);
      run.micros.push((performance.now() - began) * 1000);
      run.text = result.structuredContent.content;
    }
  }
}
await Promise.all(runs.map((run) => run.client.close()));
console.log(JSON.stringify(runs.map(({ micros, text }) => ({ micros, text }))));
