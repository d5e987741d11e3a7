// The kinds of block that a view is made of. Each takes the block and the view's context.

// There a swipe over a figure must scroll the page.
const touchScreen = matchMedia("(pointer: coarse), (max-width: 640px)");

// A map of states comes as runs of equal cells, row after row.
function withCells({ runs, ...trace }) {
  if (!runs) return trace;
  const cells = runs.values.flatMap((value, n) => Array(runs.lengths[n]).fill(value));
  const width = cells.length / trace.y.length;
  return { ...trace, z: trace.y.map((_, row) => cells.slice(row * width, (row + 1) * width)) };
}

async function draw(plot, { data, layout }) {
  await plotlyLoaded;
  await new Promise((done) => setTimeout(done)); // Clicks get their turn between figures.
  if (!plot.isConnected) return;
  const copy = (value) => JSON.parse(JSON.stringify(value)); // Plotly writes to what it is given.
  const styled = { ...copy(layout), template: frame.template };
  const dictionary = {
    "Reset axes": say("reset_axes"),
    "Download plot as a PNG": say("save_picture"),
  };
  const config = { ...frame.config, locale: "page", locales: { page: { dictionary } } };
  if (touchScreen.matches) [styled.dragmode, config.displayModeBar] = [false, false];
  plot.style.height = `${layout.height}px`;
  await Plotly.newPlot(plot, copy(data).map(withCells), styled, config);
  // With a view box, the figure scales to the width of the paper.
  const scalable = () =>
    plot.querySelectorAll(".main-svg").forEach((svg) => {
      svg.setAttribute("viewBox", `0 0 ${svg.getAttribute("width")} ${svg.getAttribute("height")}`);
    });
  plot.on("plotly_afterplot", scalable);
  scalable();
}

function figureBlock(block, { drawings }) {
  const variants = new Map(block.variants);
  const names = [...variants.keys()];
  const plot = element("div", { className: "plot" });
  plot.style.height = `${variants.get(names[0]).layout.height}px`;
  drawings.push(() => draw(plot, variants.get(names[0])));
  const onchange = (event) => draw(plot, variants.get(event.target.value));
  const control = names.length > 1 ? choice(block.title, "", names, names[0], onchange) : names[0];
  return card(block, [...(block.controls ?? []), control], plot);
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

function facts(pairs) {
  const items = pairs.flatMap(([name, value]) => [
    element("dt", {}, name),
    element("dd", {}, value),
  ]);
  return element("dl", {}, ...items);
}

// Marks the block that the link leads to.
function followed(node, place) {
  node.classList.toggle("followed", route().query.at === place);
  return node;
}

function findingBlock(block, context) {
  const linked = (text) =>
    text === block.partner && contents.tabs.areas
      ? element("a", { href: link("area", { area: text }) }, text)
      : text;
  const href = link("orders", { area: context.area, rank: block.rank });
  const actions = [element("a", { href }, say("order"))];
  if (block.case)
    actions.push(...hooks.caseControls(block.case, { case: block.case, area: context.area }));
  const text = element(
    "div",
    {},
    element("h3", {}, block.title),
    facts(block.facts.map(([name, value]) => [name, linked(value)])),
    element("p", { className: "actions" }, ...actions),
  );
  const figure = block.figure && figureBlock(block.figure, context);
  return followed(
    element("section", { className: "card finding" }, text, figure),
    `finding-${block.rank}`,
  );
}

// How to draw what this file does not hold.
function commandBlock(title, area, controls = []) {
  const quoted = /^\w[\w.-]*$/.test(area) ? area : `"${area.replace(/["$`]/g, "\\$&")}"`;
  const command = element("code", {}, `taiqu report DIR --area ${quoted}`);
  const body = frame.served
    ? [element("p", { className: "empty" }, say("none"))]
    : [element("p", {}, say("not_in_file")), command];
  return card({ title }, controls, ...body);
}

// A block that is drawn again, alone, when the reader picks another value for the link's `key`.
async function picked(key, place, context, make) {
  const holder = element("div", { className: "picked" });
  const onchange = async ({ target }) => {
    if (!target.value || !target.validity.valid) return;
    remember({ [key]: target.value, at: null });
    const drawings = [];
    const made = await make(onchange, { ...context, drawings });
    if (route().query[key] !== target.value) return;
    holder.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
    holder.replaceChildren(made);
    holder.querySelector(target.tagName).focus({ preventScroll: true });
    for (const drawing of drawings) await drawing();
  };
  holder.append(await make(onchange, context));
  return followed(holder, place);
}

function meterDaysBlock(block, context) {
  // With no curves, a link to a meter leads to its registers.
  const place = route().query.at === "meter" && !block.has_curves ? "meter" : "day";
  return picked("date", place, context, async (onchange, context) => {
    const date = route().query.date ?? block.last;
    const range = { min: block.first, max: block.last, ariaLabel: say("day") };
    const controls = [element("input", { type: "date", value: date, onchange, ...range })];
    const month = date === block.last ? block : await part(block.prefix + date.slice(0, 7));
    const title = `${block.title} · ${date}`;
    if (!month) return commandBlock(title, context.area, controls);
    const show = month.columns.map(({ name }) => name).filter((name) => name !== "date");
    const options = { kind: "table", id: "registers", rows: 7, searched: true, only: { date } };
    return tableBlock({ ...options, title, controls, show, columns: month.columns }, context);
  });
}

function curvesBlock(block, context) {
  const leading = new Map(block.leading);
  return picked("meter", "meter", context, async (onchange, context) => {
    const { meter = block.leading[0][0], date = "" } = route().query;
    const controls = [
      choice(say("meter"), "", [...new Set(block.meters).add(meter)], meter, onchange),
    ];
    const day = frame.served ? date : ""; // A file holds the last days only.
    const listed = day || block.meters.includes(meter);
    const figure = listed && ((await part(`${block.prefix}${day}/${meter}`)) ?? leading.get(meter));
    if (figure) return figureBlock({ ...figure, controls }, context);
    if (listed) return commandBlock(block.title, context.area, controls);
    return card(block, controls, element("p", { className: "empty" }, say("no_curve")));
  });
}

const BLOCKS = {
  heading: (block) => element("h2", {}, block.title),
  banner: (block) => element("p", { className: "card banner", role: "alert" }, block.title),
  lines: (block) =>
    card(block, [], element("ul", {}, ...block.lines.map((line) => element("li", {}, line)))),
  tiles: (block) => element("div", { className: "tiles" }, ...block.tiles.map(tile)),
  node: (block) => block.node,
  figure: figureBlock,
  finding: findingBlock,
  table: tableBlock,
  meter_days: meterDaysBlock,
  curves: curvesBlock,
  sheet: (block, context) => sheetBlock(block, context),
};
