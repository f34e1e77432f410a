"use strict";

const byId = (id) => document.getElementById(id);
const form = byId("controls");
const sliders = [...form.querySelectorAll("[data-for]")];

// A file's text, "" for the scenario that the server was started with, or null for the controls.
let scenario = null;
let busy = false;
let stale = false;

function useScenario(text, name) {
  scenario = text;
  byId("system").disabled = text !== null;
  byId("source").textContent = text === null ? "" : `Using ${name}. Choose a preset to go back.`;
}

function controls() {
  const read = (field) => {
    if (field.type === "number") return field.valueAsNumber;
    return field.name === "uniform_arrivals" ? field.value === "true" : field.value;
  };
  const fields = [...form.elements].filter((field) => field.name);
  return { ...Object.fromEntries(fields.map((field) => [field.name, read(field)])), scenario };
}

function complain(message) {
  byId("error").textContent = message;
  byId("error").hidden = !message;
  byId("figures").classList.toggle("outdated", Boolean(message));
}

// One request at a time. Changes made meanwhile are sent together when it is answered.
async function update() {
  stale = true;
  if (busy) return;
  busy = true;
  byId("figures").setAttribute("aria-busy", "true");
  while (stale) {
    stale = false;
    const invalid = form.querySelector("input:invalid");
    if (invalid) {
      complain(`${invalid.labels[0].textContent}: ${invalid.validationMessage}`);
      continue;
    }
    try {
      const headers = { "content-type": "application/json" };
      const response = await fetch("figures", { method: "POST", headers, body: JSON.stringify(controls()) });
      const text = await response.text();
      complain(response.ok ? "" : text);
      if (response.ok) byId("figures").innerHTML = text;
    } catch {
      complain("The lab is not answering. Is `tailbench lab` still running?");
    }
  }
  busy = false;
  byId("figures").setAttribute("aria-busy", "false");
}

function moveSliders() {
  for (const slider of sliders) slider.value = Math.log(byId(slider.dataset.for).valueAsNumber);
}

form.addEventListener("submit", (event) => event.preventDefault());

form.addEventListener("input", async ({ target }) => {
  if (target.dataset.for) {
    const value = Math.exp(target.valueAsNumber);
    byId(target.dataset.for).value = target.dataset.for === "workers" ? Math.round(value) : Number(value.toPrecision(3));
  } else if (target.type === "file" && target.files[0]) {
    useScenario((await target.files[0].text()) || " ", target.files[0].name);
  } else {
    moveSliders();
  }
  update();
});

for (const button of form.querySelectorAll("[data-system]")) {
  button.addEventListener("click", () => {
    for (const [name, value] of Object.entries(JSON.parse(button.dataset.system))) byId(name).value = value;
    byId("file").value = "";
    useScenario(null);
    moveSliders();
    update();
  });
}

if (form.dataset.scenario) useScenario("", form.dataset.scenario);
moveSliders();
update();
