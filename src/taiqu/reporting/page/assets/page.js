// Shows the views that Python laid out. Users' text enters the page only as text nodes.

const contents = JSON.parse(document.getElementById("contents").textContent);
const main = document.querySelector("main");
const heard = (name) => new Promise((done) => addEventListener(name, done));
const plotlyLoaded = heard("plotly");
const areasLoaded = heard("DOMContentLoaded").then(() => {
  Object.assign(contents.packed, JSON.parse(document.getElementById("area-views").textContent));
});
const unpacked = new Map();
const states = new Map();

function element(tag, properties = {}, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child));
  return made;
}

function say(code, values = {}) {
  return contents.words[code].replace(/\{(\w+)\}/g, (_, name) => values[name].toLocaleString("en"));
}

function unpack(name) {
  if (!unpacked.has(name)) {
    const text = atob(contents.packed[name]);
    const bytes = new Uint8Array(text.length);
    for (let n = 0; n < text.length; n++) bytes[n] = text.charCodeAt(n);
    const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
    unpacked.set(name, new Response(stream).json());
  }
  return unpacked.get(name);
}

function route() {
  const [view, query] = location.hash.slice(1).split("?");
  return { view: view || contents.home, query: Object.fromEntries(new URLSearchParams(query)) };
}

// The chosen office goes along to every view.
function link(view, query = {}) {
  const pairs = Object.entries({ office: route().query.office, ...query });
  const text = String(new URLSearchParams(pairs.filter(([, value]) => value)));
  return `#${view}${text && "?"}${text}`;
}

function remembered(name, initial) {
  const key = `${location.hash} ${name}`;
  if (!states.has(key)) states.set(key, initial);
  return states.get(key);
}

function choice(ariaLabel, all, options, chosen, onchange) {
  const listed = options.map((option) => new Option(option, option, false, option === chosen));
  return element("select", { ariaLabel, onchange }, all && new Option(all, ""), ...listed);
}

function card(block, controls, ...children) {
  const top = element("div", { className: "top" }, element("h3", {}, block.title), ...controls);
  const note = block.note && element("p", { className: "note" }, block.note);
  const className = `card ${block.kind} ${block.width ?? ""}`;
  return element("section", { className }, top, ...children, note);
}

async function draw(plot, { data, layout }) {
  await plotlyLoaded;
  await new Promise((done) => setTimeout(done)); // Clicks get their turn between figures.
  if (!plot.isConnected) return;
  const copy = (value) => JSON.parse(JSON.stringify(value)); // Plotly writes to what it is given.
  const styled = { ...copy(layout), template: contents.template };
  await Plotly.newPlot(plot, copy(data), styled, contents.config);
  // With a view box, the figure scales to the width of the paper.
  const scalable = () =>
    plot.querySelectorAll(".main-svg").forEach((svg) => {
      svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
    });
  plot.on("plotly_afterplot", scalable);
  scalable();
}

function figureBlock(block, query, drawings) {
  const variants = new Map(block.variants);
  const names = [...variants.keys()];
  const plot = element("div", { className: "plot" });
  plot.style.height = `${variants.get(names[0]).layout.height}px`;
  drawings.push(() => draw(plot, variants.get(names[0])));
  const onchange = (event) => draw(plot, variants.get(event.target.value));
  const control = names.length > 1 ? choice(block.title, "", names, names[0], onchange) : names[0];
  return card(block, [control], plot);
}

function tile({ label, value, note, alert, view, query }) {
  return element(
    view ? "a" : "div",
    { className: alert ? "tile alert" : "tile", ...(view && { href: link(view, query ?? {}) }) },
    element("span", { className: "label" }, label),
    element("strong", {}, value),
    element("span", { className: "note" }, note),
  );
}

function findingBlock(block, query, drawings) {
  const linked = (text) =>
    text === block.partner && contents.tabs.areas
      ? element("a", { href: link("area", { area: text }) }, text)
      : text;
  const facts = block.facts.flatMap(([a, b]) => [element("dt", {}, a), element("dd", {}, linked(b))]);
  const followed = String(block.rank) === route().query.finding ? "followed" : "";
  return element(
    "section",
    { className: `card finding ${followed}` },
    element("div", {}, element("h3", {}, block.title), element("dl", {}, ...facts)),
    block.figure && figureBlock(block.figure, query, drawings),
  );
}

const BLOCKS = {
  heading: (block) => element("h2", {}, block.title),
  banner: (block) => element("p", { className: "card banner", role: "alert" }, block.title),
  lines: (block) =>
    card(block, [], element("ul", {}, ...block.lines.map((line) => element("li", {}, line)))),
  command: (block) => card(block, [], element("code", {}, block.command)),
  tiles: (block) => element("div", { className: "tiles" }, ...block.tiles.map(tile)),
  figure: figureBlock,
  finding: findingBlock,
  table: tableBlock,
};

// An area without detail has its rows of the fleet's tables, and the command that draws the rest.
async function briefView(area) {
  const quoted = /^\w[\w.-]*$/.test(area) ? area : `"${area.replace(/["$`]/g, "\\$&")}"`;
  const command = `taiqu report DIR --area ${quoted}`;
  const how = { kind: "command", title: say("no_detail"), command };
  return { title: area, blocks: [...(await unpack("brief")).blocks, how] };
}

async function findView({ view, query }) {
  const has = (name) => Object.hasOwn(contents.packed, name);
  if (view === "area" && query.area) {
    await areasLoaded;
    const filters = { area: query.area };
    if (has(`area/${query.area}`)) return [await unpack(`area/${query.area}`), {}];
    if (has("brief")) return [await briefView(query.area), filters];
  }
  const names = [`view/${view}/${query.office}`, `view/${view}`, `view/${contents.home}`];
  const found = await unpack(names.find(has));
  return [found, found.whole_fleet ? {} : query];
}

function showHeader({ view, query }) {
  const tabs = Object.entries(contents.tabs).map(([name, label]) =>
    element("a", { href: link(name), ariaCurrent: name === view ? "page" : null }, label),
  );
  document.querySelector("nav").replaceChildren(...tabs);
  const controls = [];
  if (contents.offices.length > 1) {
    const target = view === "area" ? "areas" : view;
    const go = (event) => (location.hash = link(target, { office: event.target.value }));
    controls.push(choice(say("office"), say("all_offices"), contents.offices, query.office, go));
  }
  if (contents.tabs.areas) {
    const onkeydown = ({ key, target, isComposing }) => {
      if (key === "Enter" && !isComposing) location.hash = link("areas", { search: target.value });
    };
    const hint = { placeholder: say("find_area"), ariaLabel: say("find_area") };
    controls.push(element("input", { type: "search", onkeydown, ...hint }));
  }
  document.querySelector(".controls").replaceChildren(...controls);
}

async function show() {
  const asked = location.hash;
  main.ariaBusy = "true";
  const [view, query] = await findView(route());
  const drawings = [];
  const blocks = await Promise.all(view.blocks.map((b) => BLOCKS[b.kind](b, query, drawings)));
  if (asked !== location.hash) return;
  showHeader(route());
  main.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  const subtitle = [query.office, view.subtitle].filter(Boolean).join(" · ");
  if (view.blocks[0]?.title === view.title) blocks[0].querySelector("h3").textContent = "";
  main.replaceChildren(element("h1", {}, view.title, element("small", {}, subtitle)), ...blocks);
  scrollTo(0, 0);
  main.querySelector(".followed")?.scrollIntoView({ block: "nearest" });
  for (const drawing of drawings) await drawing();
  if (asked === location.hash) main.ariaBusy = "false";
}

addEventListener("hashchange", show);
show();
