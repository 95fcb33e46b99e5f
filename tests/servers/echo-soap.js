// A document/literal service on node-soap, which gives back what it is sent: PORT WSDL.
const [port, wsdl] = process.argv.slice(2);
const server = require("http").createServer();
const service = { S: { Q: { op: (content) => content } } };
const description = require("fs").readFileSync(wsdl, "utf8");
require("soap").listen(server, "/", service, description, () => server.listen(Number(port), "127.0.0.1"));
