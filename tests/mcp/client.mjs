// Lists the tools and makes the given calls with the official TypeScript client, then prints all of it as JSON.
import { createRequire } from "node:module";

const [modules, where, calls] = process.argv.slice(2);
const sdk = (path) => createRequire(`${modules}/`)(`@modelcontextprotocol/sdk/client/${path}.js`);

const server = JSON.parse(where);
const transport = server.url
  ? new (sdk("streamableHttp").StreamableHTTPClientTransport)(new URL(server.url))
  : new (sdk("stdio").StdioClientTransport)({ ...server, env: process.env });
const client = new (sdk("index").Client)({ name: "test", version: "1" });
const errors = [];
client.onerror = (error) => errors.push(String(error));

await client.connect(transport);
const { tools } = await client.listTools();
const results = [];
for (const [name, args] of JSON.parse(calls)) {
  results.push(await client.callTool({ name, arguments: args }).catch((error) => ({ thrown: error.code })));
}
console.log(JSON.stringify({ tools, results, errors }));
await client.close();
