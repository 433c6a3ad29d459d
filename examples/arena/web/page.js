// Draws the arena, and reloads a script shortly after each edit. main.rs answers the requests.
// @ts-check
"use strict";

/** @typedef {{x: number, y: number, glyph: string, side: string, hp?: number}} Mark */
/** @typedef {{story?: string, report?: string, error?: string}} News */
/** @typedef {(request: object) => any} Ask */

const NEWS_LINES = 8;
const EDIT_DELAY_MS = 400;
/** A character's cell is about this much higher than wide. */
const ROW = 2.6;

/** @param {string} id */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const editor = /** @type {HTMLTextAreaElement} */ (byId("editor"));

/** @param {HTMLElement} line @param {News} news */
function show(line, news) {
  line.className = news.error ? "error" : news.report ? "report" : "";
  line.textContent = news.error ?? news.report ?? news.story ?? "";
  return line;
}

/** @param {News} news */
function tell(news) {
  const list = byId("news");
  // A broken `Tick` fails in every frame.
  if ([...list.children].some((line) => line.textContent === news.error)) return;
  list.append(show(document.createElement("li"), news));
  if (list.children.length > NEWS_LINES) list.firstElementChild?.remove();
}

/** @param {string} tag @param {Record<string, string | number>} attributes */
function shape(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  return element;
}

/** A glyph, with its health below it. @param {Mark} mark */
function shapesOf({ x, y, glyph, side, hp = 0 }) {
  const text = shape("text", { x, y: y * ROW, class: side });
  text.textContent = [...glyph][0] ?? "?";
  const width = Math.min(Math.max(hp, 0) / 30, 6);
  return [text, shape("rect", { x: x - width / 2, y: y * ROW + 1.2, width, height: 0.25, class: side })];
}

/** @param {Ask} ask @param {Map<string, string>} scripts */
function startEditor(ask, scripts) {
  let module = "";
  let timer = 0;
  const reload = () => {
    clearTimeout(timer);
    if (!module || scripts.get(module) === editor.value) return;
    scripts.set(module, editor.value);
    const { report, error } = ask({ ask: "reload", module, source: editor.value });
    show(byId("status"), error ? { error: `${module} keeps its old code: ${error}` } : { report });
  };
  editor.oninput = () => {
    clearTimeout(timer);
    timer = setTimeout(reload, EDIT_DELAY_MS);
  };
  const tabs = [...scripts.keys()].map((name) => {
    const tab = document.createElement("button");
    tab.textContent = name;
    tab.onclick = () => {
      reload();
      module = name;
      editor.value = scripts.get(name) ?? "";
      for (const other of tabs) other.ariaPressed = String(other === tab);
    };
    return tab;
  });
  byId("tabs").append(...tabs);
  tabs[0].click();
}

async function start() {
  // @ts-ignore: emscripten writes this function.
  const arena = await loadArena();
  /** @type {Ask} */
  const ask = (request) => {
    const text = arena.stringToNewUTF8(JSON.stringify(request));
    const answer = arena.UTF8ToString(arena._arena_ask(text));
    arena._free(text);
    return JSON.parse(answer);
  };
  const { width, height, frame, scripts, error } = ask({ ask: "setup" });
  show(byId("status"), { error });
  if (error) return;
  byId("field").setAttribute("viewBox", `-2 ${-ROW} ${width + 3} ${(height + 1) * ROW}`);
  startEditor(ask, new Map(scripts));
  setInterval(() => {
    const { marks, news, error } = ask({ ask: "frame" });
    if (error) return tell({ error });
    byId("field").replaceChildren(...marks.flatMap(shapesOf));
    news.forEach(tell);
  }, frame * 1000);
}

start().catch((error) => show(byId("status"), { error: `The game did not start: ${error}` }));
