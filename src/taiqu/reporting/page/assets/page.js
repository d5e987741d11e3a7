// The frame of the page: its parts, its links and its header. Python lays out the views.
// Users' text enters the page only as text nodes.

const frame = JSON.parse(document.getElementById("frame").textContent);
const main = document.querySelector("main");
const productTitle = document.title;
const heard = (name) => new Promise((done) => addEventListener(name, done));
const plotlyLoaded = heard("plotly");
const areasLoaded = heard("DOMContentLoaded").then(() => {
  Object.assign(frame.packed, JSON.parse(document.getElementById("area-parts").textContent));
});
const parts = new Map();
let contents; // The part "contents": the tabs and the offices.
let showings = 0; // Counts the calls of show(), so that a slow one cannot replace a later one.

// What a program that serves the page can add to it.
const hooks = {
  // Gives null if there is no such part. An error marked `worded` is shown to the reader.
  fetchPart: frame.served ? fetched : unpacked,
  screens: {}, // By name: { label, show(query) -> view }. One with a label gets a tab.
  home: null,
  controls: () => [], // For the header.
  tableControls: (block, filters) => [],
  caseControls: (id, row) => [],
};

async function fetched(name) {
  const response = await fetch(`part?name=${encodeURIComponent(name)}`);
  if (response.status === 404) return null;
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}

async function unpacked(name) {
  if (!Object.hasOwn(frame.packed, name) && !name.startsWith("view/")) await areasLoaded;
  if (!Object.hasOwn(frame.packed, name)) return null;
  const text = atob(frame.packed[name]);
  const bytes = new Uint8Array(text.length);
  for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const found = await new Response(stream).json();
  if (found.area_numbers) {
    const areas = byName((await part("table/areas")).columns);
    for (const column of found.columns.filter(({ values }) => !values)) {
      column.values = found.area_numbers.map((number) => areas[column.name].values[number] ?? null);
    }
  }
  return found;
}

function part(name) {
  if (!parts.has(name)) {
    parts.set(name, hooks.fetchPart(name));
    parts.get(name).catch(() => parts.delete(name));
  }
  return parts.get(name);
}

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child));
  return made;
}

function say(code, values = {}) {
  return frame.words[code].replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString("en"));
}

function choice(ariaLabel, all, options, chosen, onchange) {
  const listed = options.map((option) => new Option(option, option, false, option === chosen));
  return element("select", { ariaLabel, onchange }, all && new Option(all, ""), ...listed);
}

function card(block, controls, ...children) {
  const top = element("div", { className: "top" }, element("h3", {}, block.title), ...controls);
  const note = block.note && element("p", { className: "note" }, block.note);
  const className = `card ${block.kind ?? ""} ${block.width ?? ""}`;
  return element("section", { className }, top, ...children, note);
}

// The link holds all that the reader has chosen: "#areas?office=…&areas.sort=-loss_rate".
function route() {
  const [, view, text] = location.hash.match(/^#?([^?]*)\??(.*)$/);
  const query = Object.fromEntries(new URLSearchParams(text));
  if (contents.area) query.area ??= contents.area;
  const first = contents.area ? "area" : Object.keys({ ...contents.tabs, ...hooks.screens })[0];
  return { view: view || hooks.home || first, query };
}

// The chosen office goes along to every view.
function link(view, query = {}) {
  const pairs = Object.entries({ office: route().query.office, ...query });
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value != null)));
  return `#${view}${text && "?"}${text}`;
}

// Notes a choice in the link, without drawing the view again. null removes it.
function remember(choices) {
  const { view, query } = route();
  history.replaceState(null, "", link(view, { ...query, ...choices }));
}

function go(target) {
  if (target === location.hash) show();
  else location.hash = target;
}

async function findView({ view, query }) {
  const screen = hooks.screens[view]?.show ?? (Object.hasOwn(SCREENS, view) && SCREENS[view]);
  if (screen) return screen(query);
  const ofOffice =
    query.office && contents.tabs[view] && (await part(`view/${view}/${query.office}`));
  const tab = ofOffice || (contents.tabs[view] && (await part(`view/${view}`)));
  if (!tab) return { title: productTitle, blocks: [{ kind: "banner", title: say("no_view") }] };
  const [first, ...rest] = tab.blocks;
  if (first?.kind !== "area") return { ...tab, office: tab.whole_fleet ? null : query.office };
  const area = await SCREENS.area({ area: first.area });
  return { ...area, blocks: [...area.blocks, ...rest] };
}

function showHeader({ view, query }) {
  const screens = Object.entries(hooks.screens).map(([name, { label }]) => [name, label]);
  const tabs = [...Object.entries(contents.tabs), ...screens.filter(([, label]) => label)];
  const tab = ([name, label]) =>
    element("a", { href: link(name), ariaCurrent: name === view ? "page" : null }, label);
  document.querySelector("nav").replaceChildren(...tabs.map(tab));
  document.querySelector("nav [aria-current]")?.scrollIntoView({ block: "nearest" });
  const controls = [];
  if (contents.offices.length > 1) {
    const onchange = ({ target }) => {
      const stays = contents.tabs[view] || hooks.screens[view];
      const kept = Object.entries(stays ? route().query : {}).filter(
        ([key]) => !key.endsWith(".page"),
      );
      go(
        link(stays ? view : "areas", { ...Object.fromEntries(kept), office: target.value || null }),
      );
    };
    controls.push(
      choice(say("office"), say("all_offices"), contents.offices, query.office, onchange),
    );
  }
  if (contents.tabs.areas) {
    const onkeydown = ({ key, target, isComposing }) => {
      const text = target.value.trim();
      if (key === "Enter" && !isComposing && text) go(link("find", { text }));
    };
    const value = view === "find" ? (query.text ?? "") : "";
    const hint = { placeholder: say("find"), ariaLabel: say("find") };
    controls.push(element("input", { type: "search", value, onkeydown, ...hint }));
  }
  document.querySelector(".controls").replaceChildren(...controls, ...hooks.controls());
}

async function layOut(view) {
  const context = { office: view.office, area: view.area, drawings: [] };
  const blocks = await Promise.all(view.blocks.map((block) => BLOCKS[block.kind](block, context)));
  return [view, blocks.filter(Boolean), context.drawings];
}

async function show({ keepsPlace } = {}) {
  const showing = ++showings;
  main.ariaBusy = "true";
  const failed = (error) => {
    if (!error.worded) console.error(error);
    const title = error.worded ? error.message : say("failed");
    return layOut({ title: productTitle, blocks: [{ kind: "banner", title }] });
  };
  const [view, blocks, drawings] = await findView(route()).then(layOut).catch(failed);
  if (showing !== showings) return;
  showHeader(route());
  main.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  const office = view.office ?? (view.area ? null : contents.office);
  const subtitle = [office, view.subtitle].filter(Boolean).join(" · ");
  const area = view.area !== view.title && view.area;
  document.title = [view.title, area, office, productTitle].filter(Boolean).join(" · ");
  if (view.blocks[0]?.title === view.title) blocks[0].querySelector("h3")?.replaceChildren();
  document.body.className = view.sheets ? "sheets" : "";
  const place = keepsPlace ? scrollY : 0;
  main.replaceChildren(element("h1", {}, view.title, element("small", {}, subtitle)), ...blocks);
  scrollTo(0, place);
  if (!place) main.querySelector(".followed")?.scrollIntoView({ block: "nearest" });
  for (const drawing of drawings) await drawing();
  if (showing === showings) main.ariaBusy = "false";
}

// Forgets every part, and draws the view again where it is.
async function refresh() {
  parts.clear();
  contents = (await part("contents").catch(() => null)) ?? { tabs: {}, offices: [] };
  document.querySelector("footer").textContent = contents.footer ?? "";
  await show({ keepsPlace: true });
}

addEventListener("hashchange", () => contents && show());
