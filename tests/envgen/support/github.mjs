// Runs envgen's workflow as GitHub would, with GitHub's own parser and expressions.
// Each job gets a fresh clone, and only the artifacts that it downloads. Writes what became of each to jobs.json.
import { execFileSync, spawnSync } from "node:child_process";
import fs from "node:fs";
import { registerHooks } from "node:module";
import path from "node:path";
import { Evaluator, Lexer, Parser, data } from "@actions/expressions";
import { minimatch } from "minimatch";
import YAML from "yaml";

const { repository, scratch, ...given } = JSON.parse(process.env.REPLAY);
const content = fs.readFileSync(`${repository}/.github/workflows/envgen.yml`, "utf8");

// The parser imports its schema in a way that only bundlers take.
registerHooks({ load: (url, context, next) => next(url, url.endsWith(".json") ? { ...context, importAttributes: { type: "json" } } : context) });
const { parseWorkflow, NoOperationTraceWriter } = await import("@actions/workflow-parser");
const errors = parseWorkflow({ name: "envgen.yml", content }, new NoOperationTraceWriter()).context.errors.getErrors();
if (errors.length) throw new Error(errors.map((error) => error.message).join("\n"));

const workflow = YAML.parse(content, { maxAliasCount: -1 });
const [jobs, artifacts] = [{}, `${scratch}/artifacts`];
fs.mkdirSync(artifacts, { recursive: true });

function evaluate(text, context, hasSucceeded) {
  const answers = { always: true, cancelled: false, success: hasSucceeded };
  const functions = Object.entries(answers).map(([name, answer]) => ({ name, minArgs: 0, maxArgs: 0, call: () => new data.BooleanData(answer) }));
  const expression = new Parser(new Lexer(text).lex().tokens, Object.keys(context), functions).parse();
  const values = JSON.parse(JSON.stringify(context), data.reviver);
  return JSON.parse(JSON.stringify(new Evaluator(expression, values, new Map(functions.map((f) => [f.name, f]))).evaluate(), data.replacer));
}

const EXPRESSION = /\$\{\{((?:'[^']*'|[^'])*?)\}\}/g;
function expand(value, context) {
  if (value && typeof value == "object") return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, expand(inner, context)]));
  return String(value ?? "").replace(EXPRESSION, (_, text) => evaluate(text, context) ?? "");
}

function holds(condition = "true", context, hasSucceeded) {
  const text = condition.replace(/^\$\{\{(.*)\}\}$/, "$1");
  return evaluate(/(always|cancelled|success)\(\)/.test(text) ? text : `success() && (${text})`, context, hasSucceeded);
}

const actions = {
  "actions/checkout": (folder, inputs) =>
    execFileSync("git", ["clone", "--quiet", `--depth=${inputs["fetch-depth"] ?? 1}`, `file://${repository}`, folder]),
  "actions/upload-artifact": (folder, inputs) => {
    const paths = inputs.path.trim().split("\n").map((name) => path.join(folder, name));
    const filter = (file) => inputs["include-hidden-files"] || !path.basename(file).startsWith(".");
    for (const from of paths.filter(fs.existsSync)) {
      fs.cpSync(from, path.join(artifacts, inputs.name, paths.length > 1 ? path.basename(from) : ""), { recursive: true, filter });
    }
    // An artifact does not keep the modes of its files.
    execFileSync("find", [artifacts, "-type", "f", "-exec", "chmod", "644", "{}", "+"]);
  },
  "actions/download-artifact": (folder, inputs) => {
    for (const name of fs.readdirSync(artifacts).filter((name) => minimatch(name, inputs.pattern))) {
      fs.cpSync(path.join(artifacts, name), path.join(folder, inputs.path), { recursive: true });
    }
  },
};

const upstream = (name) => (workflow.jobs[name].needs ?? []).flatMap((need) => [need, ...upstream(need)]);

for (const [name, job] of Object.entries(workflow.jobs)) {
  const needs = Object.fromEntries((job.needs ?? []).map((need) => [need, { result: jobs[need].result, outputs: jobs[need].outputs }]));
  // Steps that are for GitHub's own machines would change this one.
  const context = { inputs: {}, vars: {}, secrets: {}, ...given, needs, steps: {}, runner: { environment: "self-hosted" } };
  context.github = { repository: "team/app", run_attempt: "1", ...given.github, job: name };
  const report = (jobs[name] = { result: "skipped", outputs: {}, log: "" });
  if (!holds(job.if, context, upstream(name).every((need) => jobs[need].result == "success"))) continue;

  Object.assign(report, { result: "success", runner: expand(job["runs-on"], context), environment: expand(job.environment, context) });
  context.env = expand({ ...workflow.env, ...job.env }, context);
  const folder = `${scratch}/${name}`;
  const files = Object.fromEntries(["PATH", "OUTPUT", "STEP_SUMMARY"].map((kind) => [`GITHUB_${kind}`, `${folder}.${kind}`]));
  const lines = (file) => (fs.existsSync(file) ? fs.readFileSync(file, "utf8").trim().split("\n") : []);
  fs.mkdirSync(folder);
  for (const step of job.steps) {
    if (!holds(step.if, context, report.result == "success")) continue;
    if (step.uses) {
      actions[step.uses.split("@")[0]](folder, expand(step.with, context));
      continue;
    }
    const PATH = [...lines(files.GITHUB_PATH), process.env.PATH].join(":");
    const env = { ...process.env, ...files, PATH, GITHUB_JOB: name, ...context.env, ...expand(step.env ?? {}, context) };
    const ended = spawnSync("bash", ["-eo", "pipefail", "-c", expand(step.run, context)], { cwd: folder, env, encoding: "utf8", maxBuffer: Infinity });
    report.log += ended.stdout + ended.stderr;
    if (ended.status != 0) report.result = "failure";
    if (step.id) context.steps[step.id] = { outputs: Object.fromEntries(lines(files.GITHUB_OUTPUT).map((line) => line.split(/=(.*)/))) };
  }
  // GitHub withholds an output that has a line of any secret in it.
  const masked = Object.values(context.secrets).flatMap((secret) => secret.split("\n"));
  const outputs = Object.entries(expand(job.outputs ?? {}, context));
  report.outputs = Object.fromEntries(outputs.filter(([, value]) => !masked.some((line) => value.includes(line))));
}
fs.writeFileSync(`${scratch}/jobs.json`, JSON.stringify(jobs));
