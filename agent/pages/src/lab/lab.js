"use strict";

const byId = (id) => document.getElementById(id);
const form = byId("controls");
const fields = [...form.elements].filter((field) => field.name);
const sliders = [...form.querySelectorAll("[data-for]")];
const presets = [...form.querySelectorAll("[data-system]")];
const defaults = Object.fromEntries(fields.map((field) => [field.name, field.value]));

const SLIDERS = { kind: "sliders" };
const GIVEN = form.dataset.scenario ? { kind: "scenario", name: form.dataset.scenario } : null;

// A request that has been out for longer than this is given up when the controls change.
const PATIENCE_MS = 400;

// The status of a lab that is at work for other pages.
const BUSY = 503;

// Where the latencies come from: the sliders, the scenario that the lab was started with, or a file with an `id`.
let source = SLIDERS;
// Counts changes. An answer is current only if there has been none since it was asked for.
let version = 0;
// The request that is out, if one is.
let pending = null;
// Counts changes of source, so that a slow upload cannot undo a later choice.
let choices = 0;

const isShown = (field) => !field.closest("[hidden]");
const hasCorrelation = ({ kind }) => kind === "scenario" || kind === "traces";

function setSource(next) {
  const hadOwn = hasCorrelation(source);
  source = next;
  for (const group of form.querySelectorAll("[data-with]")) group.hidden = !group.dataset.with.includes(next.kind);
  byId("source").textContent = next === SLIDERS ? "" : `Using ${next.name}. Choose a preset to go back.`;
  byId("service").replaceChildren(...(next.services ?? []).map((name) => new Option(name, name)));
  // With samples the timeout may be left empty, and then follows them.
  byId("timeout_ms").required = next.kind !== "samples";
  byId("timeout_ms").placeholder = next.kind === "samples" ? "auto" : "";
  // So may the correlation with a file that has its own.
  const hasOwn = hasCorrelation(next);
  const correlation = byId("retry_correlation");
  correlation.required = !hasOwn;
  correlation.placeholder = hasOwn ? "the file's" : "";
  if (hasOwn !== hadOwn) correlation.value = hasOwn ? "" : defaults.retry_correlation;
  const own = byId("cancellation").querySelector("[value='']");
  own.hidden = own.disabled = next.kind !== "scenario";
  if (next.kind === "scenario") byId("cancellation").value = "";
  else if (own.selected) byId("cancellation").value = "none";
}

function controls() {
  const read = (field) => {
    // A hidden field has no say, so a mistake that was left in it is no fault.
    const value = isShown(field) ? field.value : defaults[field.name];
    if (field.type === "number") return value === "" ? null : Number(value);
    if (field.name === "cancellation") return value || null;
    return field.name === "uniform_arrivals" ? value === "true" : value;
  };
  const values = Object.fromEntries(fields.map((field) => [field.name, read(field)]));
  values.timeout_follows = values.timeout_ms === null;
  values.timeout_ms ??= Number(defaults.timeout_ms);
  return { ...values, scenario: source === GIVEN ? "" : null, file: source.id, name: source.name };
}

function mistake() {
  const field = fields.find((field) => isShown(field) && !field.validity.valid);
  const kind = field?.step === "1" ? "a whole number" : "a number";
  return field && `${field.labels[0].textContent}: give ${kind} from ${field.min} to ${field.max}.`;
}

function showState({ stale, error = "", work = "" }) {
  byId("error").textContent = error;
  byId("error").hidden = !error;
  byId("status").textContent = work;
  byId("figures").setAttribute("aria-busy", Boolean(work));
  for (const id of ["answer", "figures"]) byId(id).classList.toggle("outdated", stale);
}

async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The lab is not answering. Is `tailbench lab` still running?");
  });
  if (response.status === BUSY) {
    const before = byId("status").textContent;
    byId("status").textContent = await response.text();
    await new Promise((resume) => setTimeout(resume, PATIENCE_MS));
    options?.signal?.throwIfAborted();
    const next = await ask(path, options);
    byId("status").textContent = before;
    return next;
  }
  if (!response.ok) throw new Error(await response.text());
  return response;
}

function post(path, body, signal) {
  return ask(path, { method: "POST", headers: { "content-type": "application/json" }, body: JSON.stringify(body), signal });
}

// Gets the quick answer and then the refined one, for as long as the controls stay as they are.
async function compute() {
  const asked = version;
  const aborter = new AbortController();
  pending = { aborter, asked, patientUntil: performance.now() + PATIENCE_MS };
  try {
    for (const refine of [false, true]) {
      const text = await (await post("figures", { ...controls(), refine }, aborter.signal)).text();
      if (asked < lastHalt) break;
      byId("figures").innerHTML = text;
      byId("answer").replaceChildren(byId("figures").querySelector("#outcome"));
      if (asked !== version) break;
      showState({ stale: false, work: refine ? "" : "Working out the advice, and refining the map and the curves with longer runs…" });
      pending.patientUntil = 0;
    }
  } catch (error) {
    if (asked === version) showState({ stale: true, error: error.message });
  } finally {
    pending = null;
    if (asked !== version && version !== lastHalt) compute();
  }
}

// The version at which there was last nothing to compute: a mistake, or a file on its way.
let lastHalt = -1;

function halt(state) {
  lastHalt = ++version;
  pending?.aborter.abort();
  showState({ stale: true, ...state });
}

function update() {
  for (const button of presets) {
    const matches = ([name, value]) => byId(name).value === String(value);
    const isActive = source === SLIDERS && Object.entries(JSON.parse(button.dataset.system)).every(matches);
    button.setAttribute("aria-pressed", isActive);
  }
  const error = source.error ?? mistake();
  if (error) return halt({ error });
  version += 1;
  showState({ stale: true, work: "Simulating…" });
  if (!pending) return void compute();
  // A quick request may finish, so that a drag shows something on its way.
  const { aborter, patientUntil } = pending;
  setTimeout(() => aborter.abort(), patientUntil - performance.now());
}

function moveSliders() {
  for (const slider of sliders) {
    const { low, high } = slider.dataset;
    const value = byId(slider.dataset.for).valueAsNumber;
    if (value >= 0) slider.value = Math.max(0, (slider.max * Math.log(value / low)) / Math.log(high / low));
  }
}

function writeAddress(how) {
  const setting = new URLSearchParams(fields.filter(isShown).map((field) => [field.name, field.value]));
  setting.set("source", source.id ?? source.kind);
  if (source.id) setting.set("name", source.name);
  history[how](null, "", `#${setting}`);
}

async function readAddress() {
  const setting = new URLSearchParams(location.hash.slice(1));
  const id = setting.get("source") ?? "scenario";
  const choice = ++choices;
  let next = id === "scenario" && GIVEN ? GIVEN : SLIDERS;
  if (setting.has("name")) {
    halt({ work: "Finding the file…" });
    const found = ask(`files/${encodeURIComponent(id)}`).then((response) => response.json());
    next = { id, name: setting.get("name"), ...(await found.catch((error) => ({ kind: "none", error: error.message }))) };
    if (choice !== choices) return;
  } else if (setting.get("source") === "scenario" && !GIVEN) {
    next = { kind: "none", name: "a scenario", error: "The address names the scenario of another lab. Choose its file, or a preset." };
  }
  for (const field of fields) field.value = defaults[field.name];
  source = SLIDERS;
  setSource(next);
  for (const field of fields.filter((field) => setting.has(field.name))) {
    const isOffered = (option) => option.value === setting.get(field.name) && !option.disabled;
    if (!field.options || [...field.options].some(isOffered)) field.value = setting.get(field.name);
  }
  moveSliders();
  update();
}

function chooseSource(next) {
  choices += 1;
  // A file that was corrected and chosen again is still to be read in the same way.
  const service = byId("service").value;
  const isSame = next.name === source.name;
  if (!isSame) for (const name of ["column", "unit", "where"]) byId(name).value = "";
  setSource(next);
  if (isSame && next.services?.includes(service)) byId("service").value = service;
  moveSliders();
  update();
  writeAddress("pushState");
}

async function upload(file) {
  const choice = ++choices;
  halt({ work: `Reading ${file.name}…` });
  const send = async () => {
    const most = Number(byId("file").dataset.most);
    // Most of what k6 writes is other metrics, which the lab drops as it unzips.
    const isK6 = file.size > most && /^metric_name,|"type":"Metric"/.test(await file.slice(0, 1000).text());
    const body = isK6 ? await new Response(file.stream().pipeThrough(new CompressionStream("gzip"))).blob() : file;
    if (body.size > most) throw new Error(`${file.name} is too large: the lab takes files of up to ${most / 2 ** 20} MiB.`);
    const options = { method: "POST", headers: { "content-type": "application/octet-stream" }, body };
    return (await ask(/\.toml$/i.test(file.name) ? "files/scenario" : "files/data", options)).json();
  };
  const described = await send().catch((error) => ({ id: "none", kind: "none", error: error.message }));
  if (choice !== choices) return;
  if (described.kind === "samples" && source.kind !== "samples") byId("timeout_ms").value = "";
  chooseSource({ name: file.name, ...described });
}

form.addEventListener("submit", (event) => event.preventDefault());

form.addEventListener("input", ({ target }) => {
  if (target.type === "file") {
    const [file] = target.files;
    // Otherwise the same file, corrected and chosen again, would be no change.
    target.value = "";
    return file && upload(file);
  }
  if (target.dataset.for) {
    const { low, high } = target.dataset;
    const value = low * (high / low) ** (target.value / target.max);
    byId(target.dataset.for).value = target.dataset.for === "workers" ? Math.round(value) : Number(value.toPrecision(3));
  }
  // A slow call is never faster than a typical one, so a slider takes the other along.
  const [typical, slow] = [byId("typical_ms"), byId("slow_ms")];
  const crossed = typical.valueAsNumber > slow.valueAsNumber && ["typical_ms", "slow_ms"].includes(target.dataset.for);
  if (crossed) typical.value = slow.value = byId(target.dataset.for).value;
  if (crossed || !target.dataset.for) moveSliders();
  update();
  writeAddress("replaceState");
});

for (const button of presets) {
  button.addEventListener("click", () => {
    for (const [name, value] of Object.entries(JSON.parse(button.dataset.system))) byId(name).value = value;
    chooseSource(SLIDERS);
  });
}

byId("figures").addEventListener("click", async ({ target }) => {
  if (target.id !== "save") return;
  try {
    const href = URL.createObjectURL(await (await post("scenario", controls())).blob());
    Object.assign(document.createElement("a"), { href, download: "lab.toml" }).click();
  } catch (error) {
    byId("error").textContent = error.message;
    byId("error").hidden = false;
  }
});

// Both fire after the browser has put back what it remembers of a form.
addEventListener("pageshow", readAddress);
addEventListener("popstate", readAddress);
