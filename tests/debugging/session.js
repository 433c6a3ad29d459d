// Drives the debugger with VS Code's own test client, and checks the proportions of a profile.
//
//     node session.js fixture COMMAND...    a fixture host, which takes a script
//     node session.js arena COMMAND...      the arena

const assert = require("node:assert/strict");
const { spawn, execFileSync } = require("node:child_process");
const { once } = require("node:events");
const fs = require("node:fs");
const os = require("node:os");
const path = require("node:path");
const readline = require("node:readline");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const [kind, program, ...options] = process.argv.slice(2);
const scripts = path.join(__dirname, "scripts");
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), "session-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true }));

/** The line of a file that has these words. */
function lineOf(file, words) {
    const index = fs.readFileSync(file, "utf8").split("\n").findIndex((line) => line.includes(words));
    assert.notEqual(index, -1, words);
    return index + 1;
}

/** Starts the host, and gives a client that is connected to it, and a promise of its exit code. */
async function start(...hostOptions) {
    const host = spawn(program, [...options, ...hostOptions, "--debug", "0"], { stdio: ["ignore", "ignore", "pipe"] });
    process.on("exit", () => host.kill());
    const exit = once(host, "exit").then(([code]) => code);
    const [first] = await once(readline.createInterface(host.stderr), "line");
    assert.match(first, /^127\.0\.0\.1:\d+$/);
    const client = new DebugClient("", "", "lua-bridge");
    client.defaultTimeout = 60_000;
    await client.start(Number(first.split(":")[1]));
    return [client, exit];
}

/** Makes a request, and gives the event and the innermost frame of the pause that follows. */
async function pauseAfter(client, request) {
    const [{ body: stop }] = await Promise.all([client.waitForEvent("stopped"), request()]);
    const { body } = await client.stackTraceRequest({ threadId: stop.threadId });
    return [stop, body.stackFrames[0]];
}

async function variable(client, variablesReference, name) {
    const { body } = await client.variablesRequest({ variablesReference });
    return body.variables.find((it) => it.name === name) ?? assert.fail(`no variable ${name}`);
}

async function local(client, frame, name) {
    const { body } = await client.scopesRequest({ frameId: frame.id });
    return variable(client, body.scopes[0].variablesReference, name);
}

async function debugFixture() {
    const [main, module] = ["patrol.lua", "Sentry.lua"].map((name) => path.join(scripts, name));
    const [client, exit] = await start(main, "--sandbox");
    const [, , { body: trace }] = await client.hitBreakpoint({}, { path: module, line: lineOf(module, "Delay") });
    const task = (await client.threadsRequest()).body.threads[1];
    assert.match(task.name, /^task Sentry\.BeginPlay of Actor: running$/);

    const self = await local(client, trace.stackFrames[0], "self");
    assert.equal((await variable(client, self.variablesReference, "Hp")).value, "100");
    await client.setVariableRequest({ variablesReference: self.variablesReference, name: "Hp", value: "self.Hp // 2" });
    const stats = await variable(client, self.variablesReference, "Stats");
    await client.setVariableRequest({ variablesReference: stats.variablesReference, name: "luck", value: "8" });

    // The sandbox has 200 ms for the whole script.
    await new Promise((resolve) => setTimeout(resolve, 400));
    const breakpoints = [{ line: lineOf(main, "Tick"), hitCondition: "2" }];
    await client.setBreakpointsRequest({ source: { path: main }, breakpoints });
    let [stop, frame] = await pauseAfter(client, () => client.continueRequest({ threadId: task.id }));
    assert.equal((await local(client, frame, "second")).value, "2");
    assert.match((await client.threadsRequest()).body.threads[1].name, /waits for World\.Delay$/);

    [stop, frame] = await pauseAfter(client, () => client.nextRequest({ threadId: task.id }));
    assert.deepEqual([stop.reason, stop.threadId, frame.line], ["step", task.id, lineOf(module, "relieved")]);
    const { body } = await client.evaluateRequest({ frameId: frame.id, expression: "waited, self:Add(1, 2)" });
    assert.equal(body.result, "3.0, 3");

    await client.setExceptionBreakpointsRequest({ filters: ["uncaught"] });
    [stop, frame] = await pauseAfter(client, () => client.continueRequest({ threadId: task.id }));
    assert.deepEqual([stop.reason, frame.line], ["exception", lineOf(main, "DivMod")]);
    assert.match(stop.text, /division by zero/);
    await Promise.all([client.waitForEvent("terminated"), client.continueRequest({ threadId: stop.threadId })]);
    assert.equal(await exit, 0);
}

async function debugArena() {
    const [client, exit] = await start();
    const fighter = path.join(__dirname, "../../examples/arena/scripts/Fighter.lua");
    const [, , { body }] = await client.hitBreakpoint({}, { path: fighter, line: lineOf(fighter, ":Tick(") + 1 });
    assert.equal(body.stackFrames[0].name, "Fighter.Tick");
    const self = await local(client, body.stackFrames[0], "self");
    assert.match((await variable(client, self.variablesReference, "Position")).value, /^Point\(/);
    const { threads } = (await client.threadsRequest()).body;
    assert.ok(threads.some((it) => /^task Match\.Play: waits for /.test(it.name)), JSON.stringify(threads));
    // A client that goes away during a pause leaves the round to its end.
    await client.stop();
    assert.equal(await exit, 0);
}

/** Runs the host with `--profile`, and gives the share of the samples whose stacks have some words. */
function profile(...hostOptions) {
    const file = path.join(scratch, "profile.folded");
    execFileSync(program, [...options, ...hostOptions, "--profile", file]);
    const stacks = fs.readFileSync(file, "utf8").trim().split("\n").map((line) => line.match(/^(.+) (\d+)$/));
    const samples = (words) => stacks.reduce((sum, [, stack, count]) => sum + (stack.includes(words) ? +count : 0), 0);
    assert.ok(samples("") > 500);
    return (words) => samples(words) / samples("");
}

function profileFixture() {
    const share = profile(path.join(scripts, "proportions.lua"));
    for (const [words, expected] of [["light (", 0.1], ["medium (", 0.3], ["heavy (", 0.6], ["[task]", 0.3]]) {
        console.log(`${words} has ${share(words).toFixed(3)} of the samples, for ${expected} of the work`);
        assert.ok(Math.abs(share(words) - expected) < 0.06);
    }
}

function profileArena() {
    const share = profile();
    assert.ok(["Fighter.Tick (", "[host]", "[task]", "[collector]"].every((words) => share(words) > 0));
}

const checks = { fixture: [debugFixture, profileFixture], arena: [debugArena, profileArena] }[kind];
checks[0]().then(checks[1]).then(() => process.exit());
