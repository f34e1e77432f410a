// Replays open-loop Poisson load through a real @grpc/grpc-js client, against a server of its own
// on 127.0.0.1. Reads a plan as JSON on stdin, and prints figures as JSON. Times are milliseconds.
//
//   service       the gRPC service to call, which the config must name for its policy to apply
//   config        the text of a service config, or null for none
//   latencies_ms  each attempt sleeps one of these, all equally likely
//   rate_rps      the mean rate of requests
//   count         how many requests are measured
//   warmup        how many go before those, unmeasured (default 0)
//   seed          decides the arrivals and the latencies (default 0)
//   ignore        the server never answers this many attempts of each request (default 0)
//
// NODE_PATH must hold the modules that package-lock.json lists.
"use strict";

const { createHash } = require("node:crypto");
const { readFileSync } = require("node:fs");
const { setTimeout: sleep } = require("node:timers/promises");
const { promisify } = require("node:util");
const grpc = require("@grpc/grpc-js");

const HOST = "127.0.0.1";
const OPTIONS = { "grpc.enable_channelz": 0, "grpc.enable_http_proxy": 0 };
// Only there to end a replay that is stuck.
const DEADLINE_MS = 60_000;

// A message, either way, holds the number of its request. A bare 0 would be taken for no message.
const encode = ({ id }) => Buffer.from(String(id));
const decode = (bytes) => ({ id: Number(bytes.toString()) });

/** A number in [0, 1) that depends on `key` alone, so no policy changes another attempt's draw. */
function uniform(...key) {
  return createHash("sha256").update(key.join("/")).digest().readUIntBE(0, 6) / 2 ** 48;
}

/** Starts the server. `attempts[n]` counts the attempts of request `n` that have reached it. */
async function serve(plan, path) {
  const attempts = new Array(plan.warmup + plan.count).fill(0);
  const handle = (call, answer) => {
    const attempt = attempts[call.request.id]++;
    if (attempt < plan.ignore) return;
    const draw = uniform(plan.seed, "latency", call.request.id, attempt);
    const latency = plan.latencies_ms[Math.floor(draw * plan.latencies_ms.length)];
    // Node's timers would drop the fraction, and so make every latency shorter.
    const timer = setTimeout(() => answer(null, call.request), Math.round(latency));
    call.on("cancelled", () => clearTimeout(timer));
  };
  const server = new grpc.Server(OPTIONS);
  server.register(path, handle, encode, decode, "unary");
  const bind = promisify(server.bindAsync.bind(server));
  const port = await bind(`${HOST}:0`, grpc.ServerCredentials.createInsecure());
  return { server, port, attempts };
}

/** Sends every request. A latency counts from when its request was due, as tailbench's do. */
async function drive(plan, path, client) {
  const call = promisify(client.makeUnaryRequest.bind(client, path, encode, decode));
  const latencies = [];
  const calls = [];
  let failure = null;
  const send = async (request, due) => {
    try {
      const { id } = await call({ id: request }, { deadline: Date.now() + DEADLINE_MS });
      if (id !== request) throw new Error(`request ${request} got the answer to ${id}`);
      if (request >= plan.warmup) latencies.push(performance.now() - due);
    } catch (error) {
      failure ??= error;
    }
  };
  let due = performance.now();
  for (let request = 0; request < plan.warmup + plan.count && !failure; request++) {
    due -= (Math.log(1 - uniform(plan.seed, "gap", request)) * 1000) / plan.rate_rps;
    while (performance.now() < due) await sleep(due - performance.now());
    calls.push(send(request, due));
  }
  await Promise.all(calls);
  if (failure) throw failure;
  return latencies.sort((a, b) => a - b);
}

async function main() {
  const plan = { warmup: 0, seed: 0, ignore: 0, ...JSON.parse(readFileSync(0, "utf8")) };
  if (!(plan.service && plan.latencies_ms?.length > 0 && plan.rate_rps > 0 && plan.count > 0)) {
    throw new Error("the plan needs service, latencies_ms, and a rate_rps and a count above 0");
  }
  const path = `/${plan.service}/Call`;
  const { server, port, attempts } = await serve(plan, path);
  let client;
  try {
    // The ipv4 scheme keeps DNS out of it, which could supply a service config of its own.
    client = new grpc.Client(`ipv4:${HOST}:${port}`, grpc.credentials.createInsecure(), {
      ...OPTIONS,
      ...(plan.config ? { "grpc.service_config": plan.config } : {}),
    });
    await promisify(client.waitForReady.bind(client))(Date.now() + DEADLINE_MS);
    const latencies = await drive(plan, path, client);
    const percentile = (p) => latencies[Math.ceil((p * latencies.length) / 100) - 1];
    const total = attempts.slice(plan.warmup).reduce((a, b) => a + b);
    const figures = {
      count: latencies.length,
      attempts: total,
      extra_load: total / latencies.length - 1,
      p50: percentile(50),
      p99: percentile(99),
    };
    console.log(JSON.stringify(figures));
  } finally {
    client?.close();
    server.forceShutdown();
  }
}

main().catch((error) => {
  console.error(`replay.js: ${error.message}`);
  process.exitCode = 1;
});
