"use strict";

const SHORT_TEXT = 240;
const PATIENCE_MS = 300;
const element = (id) => document.getElementById(id);

let state = null;
let imageIsShown = false;
let finished = false;
let images = new Map();
let queue = Promise.resolve();

/** Resolves to the decoded image, or to null if it cannot be shown. */
function loadImage(place) {
  const image = new Image();
  image.alt = "The image to judge";
  image.src = `/image/${place}`;
  return image.decode().then(() => image, () => null);
}

function gradeButton(name, grade) {
  const button = document.createElement("button");
  const key = document.createElement("kbd");
  key.textContent = grade;
  button.append(key, ` ${name}`);
  button.onclick = () => answer(grade);
  return button;
}

async function show(next) {
  const places = next.pair ? [next.pair.place, ...next.upcoming] : [];
  images = new Map(places.map((place) => [place, images.get(place) ?? loadImage(place)]));
  // Text and image change together, so that nobody judges one against the previous pair's other.
  const image = next.pair && (await images.get(next.pair.place));
  state = next;
  imageIsShown = Boolean(image);
  if (state.pair) {
    element("title").textContent = state.pair.title;
    element("title").hidden = !state.pair.title;
    element("text").textContent = state.pair.text;
    element("text").classList.toggle("short", state.pair.text.length <= SHORT_TEXT);
    element("picture").replaceChildren(image ?? "This image cannot be shown. Skip the pair with S.");
  }
  showProgress();
  element("grades").replaceChildren(...state.grades.map(gradeButton));
  for (const button of element("grades").children) button.disabled = !imageIsShown;
  element("skip").disabled = !state.pair;
  element("undo").disabled = !state.canUndo;
  element("reading").scrollTop = 0;
  element("reading").focus(); // so that the arrow keys scroll a long text
}

function showProgress() {
  const { labelled, skipped, total } = state;
  const count = `${labelled} of ${total} labelled` + (skipped ? `, ${skipped} skipped` : "");
  element("question").textContent = state.question;
  element("count").textContent = count;
  element("progress").max = total;
  element("progress").value = labelled + skipped;
  element("pair").hidden = finished || !state.pair;
  element("end").hidden = !element("pair").hidden;
  element("end-title").textContent = finished ? "Finished. You can close this page." : "No pairs are left";
  element("end-text").textContent = `${count}. All answers are saved in ${state.file}.`;
  element("revisit").hidden = finished || !skipped;
  element("controls").hidden = element("finish").hidden = finished;
}

async function ask(path, body, done = "") {
  const slow = setTimeout(() => document.body.classList.add("busy"), PATIENCE_MS);
  let problem = "";
  try {
    const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(path, body ? post : {});
    const reply = await response.json();
    if (reply.error) {
      problem = `Not saved: ${reply.error}`;
    } else {
      if (!response.ok) {
        problem = "Not saved: this page was out of date. Here is the pair that is next.";
        images.clear();
      }
      finished = path === "/finish";
      await show(reply);
    }
  } catch {
    problem = "Not saved: the server does not answer. Earlier labels are safe; run judge label again.";
  }
  clearTimeout(slow);
  document.body.classList.remove("busy");
  element("problem").textContent = problem;
  element("problem").hidden = !problem;
  element("status").textContent = problem ? "" : done;
}

/** Actions run in order. One made during a visible wait is dropped: it is most likely a repeat. */
function enqueue(action) {
  if (!document.body.classList.contains("busy")) queue = queue.then(() => finished || action());
}

function answer(grade) {
  enqueue(() => {
    const skipping = grade === null;
    if (!state?.pair || (!skipping && (!imageIsShown || grade >= state.grades.length))) return null;
    const done = skipping ? "Skipped the last pair." : `Saved the last pair as ${grade}: ${state.grades[grade]}.`;
    return ask("/answer", { ids: state.pair.ids, grade }, done);
  });
}

const undo = () => enqueue(() => state?.canUndo && ask("/undo", {}, "Took back the answer for this pair."));

element("skip").onclick = () => answer(null);
element("undo").onclick = undo;
element("revisit").onclick = () => enqueue(() => ask("/revisit", {}));
element("finish").onclick = () => enqueue(() => ask("/finish", {}));

document.addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const modified = event.ctrlKey || event.metaKey || event.altKey;
  if (event.repeat || (modified && key !== "z")) return;
  if (/^[0-9]$/.test(key)) answer(Number(key));
  else if (key === "s") answer(null);
  else if (["u", "z", "backspace"].includes(key)) undo();
  else return;
  event.preventDefault();
});

enqueue(() => ask("/state"));
