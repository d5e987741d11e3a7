// A table that can be searched, sorted, filtered and paged. Only the rows on show become elements.
//
// A block has `columns`, or the name of a part that has them in `source`. Its options:
//   id        prefixes its choices in the link     show      the columns to show
//   rows      rows on a page                       top_of    the `tab` and `count` of a longer list
//   searched  give it menus and a search box       preset    the menus' values until changed
//   keep      a test of each row                   printed   the most rows on paper
//   orders, statements, day_links                  what its rows lead to

const PAGE_ROWS = 50;
const WIDE_COLUMNS = 11;
const PRINTED_ROWS = 5000;
const AREA_COLUMNS = ["area", "area_before", "predicted_area"];
const collator = new Intl.Collator(document.documentElement.lang, { numeric: true });
const folded = (text) => text.normalize("NFKC").toLowerCase();
const isNumber = (column) => column.digits !== undefined;
const byName = (columns) => Object.fromEntries(columns.map((column) => [column.name, column]));
const rowOf = (columns, row) => Object.fromEntries(columns.map((c) => [c.name, c.values[row]]));
const searchTexts = new WeakMap();

function formatter(column) {
  if (!isNumber(column)) return String;
  const { format } = new Intl.NumberFormat("en", {
    style: column.percent ? "percent" : "decimal",
    minimumFractionDigits: column.trimmed ? 0 : column.digits,
    maximumFractionDigits: column.digits,
  });
  return format;
}

// A test of whether a row holds each word of the text.
function containing(columns, text) {
  if (!searchTexts.has(columns)) {
    const texts = columns.filter((column) => !isNumber(column));
    const joined = (_, row) => folded(texts.map(({ values }) => values[row]).join(" "));
    searchTexts.set(columns, columns[0].values.map(joined));
  }
  const [texts, words] = [searchTexts.get(columns), folded(text).split(/\s+/)];
  return (row) => words.every((word) => texts[row].includes(word));
}

// A table's choices in the link.
function choicesOf(id, query) {
  const own = Object.entries(query).filter(([key]) => key.startsWith(`${id}.`));
  return Object.fromEntries(own.map(([key, value]) => [key.slice(id.length + 1), value]));
}

function chosenRows(columns, { search, sort, page, ...equal }) {
  const table = byName(columns);
  let rows = [...columns[0].values.keys()];
  for (const [name, value] of Object.entries(equal)) {
    if (value && Object.hasOwn(table, name))
      rows = rows.filter((row) => table[name].values[row] === value);
  }
  if (search) rows = rows.filter(containing(columns, search));
  const column = columns.find(({ name }) => name === sort?.replace(/^-/, ""));
  if (!column) return rows;
  const [{ values }, direction] = [column, sort.startsWith("-") ? -1 : 1];
  const compare = isNumber(column) ? (a, b) => a - b : collator.compare;
  const known = rows.filter((row) => values[row] !== null);
  known.sort((a, b) => direction * compare(values[a], values[b]));
  return known.concat(rows.filter((row) => values[row] === null));
}

// Where a cell leads, if anywhere.
function cellLink(block, name, row, context) {
  const area = row.area ?? context.area;
  const inArea = (choices) => {
    const { view, query } = route();
    const kept = view === "area" && query.area === area ? query : {};
    return link("area", { ...kept, area, ...choices });
  };
  if (AREA_COLUMNS.includes(name)) return contents.tabs.areas && link("area", { area: row[name] });
  if (name === "cause" && row.rank) return inArea({ at: `finding-${row.rank}` });
  if (name === "meter" && area) {
    const registers = block.id === "registers" ? {} : { "registers.search": row.meter };
    return inArea({ meter: row.meter, at: "meter", ...registers });
  }
  if (name === "date" && block.day_links) return inArea({ date: row.date, at: "day" });
  if (name === "case" && block.orders) return link("orders", { case: row.case });
  if (name === "case" && block.statements) return link("statements", { case: row.case });
}

function cell(column, value, text, href) {
  const kind = isNumber(column) ? "number" : column.prose ? "prose" : "";
  if (value === null) return element("td", { className: kind });
  const content = href ? element("a", { href }, text) : text;
  const colour = column.colours?.[value];
  const dot = colour && element("span", { className: "dot", style: `background: ${colour}` });
  const made = element("td", { className: kind, title: kind ? "" : value }, dot, content);
  made.dataset.heading = column.heading; // A narrow screen shows it beside the value.
  return made;
}

async function tableBlock(block, context) {
  let source = block.columns ? { columns: block.columns } : await part(block.source);
  // The fleet's list is cut short, so it may lack some of the office's rows.
  if (frame.served && context.office && source?.note)
    source = await part(`${block.source}/${context.office}`);
  if (!source?.columns.length) return null;
  const { columns } = source;
  const table = byName(columns);
  const wanted = (block.show ?? Object.keys(table)).map((name) => table[name]).filter(Boolean);
  // In a wide table, long text gets a line of its own under each row.
  const below = wanted.filter((column) => column.prose && wanted.length > WIDE_COLUMNS);
  const shown = wanted.filter((column) => !below.includes(column));
  const formats = shown.map(formatter);
  const size = block.rows ?? PAGE_ROWS;
  const id = block.id ?? "list";
  const choices = block.top_of ? {} : { ...block.preset, ...choicesOf(id, route().query) };
  const fixed = { office: context.office, ...block.only };
  const body = element("tbody");
  const pager = element("div");
  const onPaper = element("p", { className: "note on-paper" });
  const actions = element("span", { className: "actions" });
  let rows;

  function lines(number) {
    const row = rowOf(columns, number);
    const cells = shown.map((column, n) => {
      const value = row[column.name];
      const href = value !== null && cellLink(block, column.name, row, context);
      return cell(column, value, value !== null && formats[n](value), href);
    });
    const controls = row.case && !block.statements ? hooks.caseControls(row.case, row) : [];
    if (controls.length) cells.push(element("td", { className: "actions" }, ...controls));
    const texts = below
      .filter(({ name }) => row[name])
      .map(({ name, heading }) => {
        const text = element("span", {}, row[name]);
        text.dataset.heading = heading;
        return text;
      });
    const under = element(
      "tr",
      { className: "below" },
      element("td", { colSpan: cells.length }, ...texts),
    );
    return [element("tr", {}, ...cells), ...(texts.length ? [under] : [])];
  }

  function showPage() {
    const page = Math.min(Number(choices.page) || 1, Math.ceil(rows.length / size) || 1);
    const [start, end] = [(page - 1) * size, Math.min(page * size, rows.length)];
    body.replaceChildren(...rows.slice(start, end).flatMap(lines));
    const turn = (label, to, disabled) =>
      element("button", { disabled, onclick: () => (choose({ page: to }), showPage()) }, label);
    const narrowed = Object.entries(choices).some(([name, value]) => value && name !== "sort");
    pager.className = rows.length ? "pager note" : "empty";
    if (!rows.length) pager.replaceChildren(narrowed || block.keep ? say("no_match") : say("none"));
    else if (rows.length <= size) pager.replaceChildren();
    else
      pager.replaceChildren(
        say("rows_shown", { first: start + 1, last: end, count: rows.length }),
        turn(say("previous"), page - 1, page === 1),
        turn(say("next"), page + 1, end === rows.length),
      );
  }

  // Paper gets every row, and says how they were chosen.
  function showAll() {
    const most = block.printed ?? PRINTED_ROWS;
    body.replaceChildren(...rows.slice(0, most).flatMap(lines));
    const { search, sort, page, ...equal } = choices;
    const said = Object.entries(equal).filter(([name, value]) => value && table[name]);
    const texts = said.map(([name, value]) =>
      say("filter", { heading: table[name].heading, value }),
    );
    if (search) texts.push(say("filter", { heading: say("search"), value: search }));
    const [printed, count] = [Math.min(rows.length, most), block.top_of?.count ?? rows.length];
    texts.push(
      count > printed ? say("first_rows", { shown: printed, count }) : say("row_count", { count }),
    );
    onPaper.textContent = texts.join(" · ");
  }

  function choose(changes) {
    Object.assign(choices, changes);
    const inLink = ([name, value]) => [
      `${id}.${name}`,
      value || (block.preset?.[name] ? "" : null),
    ];
    remember(Object.fromEntries(Object.entries(changes).map(inLink)));
  }

  function update(changes) {
    if (changes) choose({ ...changes, page: null });
    rows = chosenRows(columns, { ...choices, ...fixed });
    if (block.keep) rows = rows.filter(block.keep);
    headings.forEach((th, n) => {
      const order = { [shown[n].name]: "ascending", [`-${shown[n].name}`]: "descending" };
      if (order[choices.sort]) th.setAttribute("aria-sort", order[choices.sort]);
      else th.removeAttribute("aria-sort");
    });
    showPage();
    if (block.top_of) return;
    const { sort, page, ...filters } = { ...choices, ...fixed };
    const given = Object.fromEntries(Object.entries(filters).filter(([, value]) => value));
    const printable = (view, label) => {
      const href = link(view, { ...route().query, ...block.only });
      return rows.length > 0 && element("a", { href }, label);
    };
    const own = [
      block.orders && printable("orders", say("print_orders")),
      block.statements && printable("statements", say("print_statements")),
    ];
    actions.replaceChildren(...own.filter(Boolean), ...hooks.tableControls(block, given));
  }

  const headings = shown.map((column) => {
    const orders = [column.name, `-${column.name}`];
    const [first, second] = isNumber(column) ? orders.reverse() : orders;
    const onclick = () => update({ sort: choices.sort === first ? second : first });
    const onkeydown = (event) => event.key === "Enter" && onclick();
    const sortable = block.top_of ? {} : { tabIndex: 0, onclick, onkeydown };
    return element(
      "th",
      { className: isNumber(column) ? "number" : "", ...sortable },
      column.heading,
    );
  });

  const controls = [];
  if (block.searched) {
    for (const { name, heading, values } of shown.filter((column) => column.menu)) {
      // The chosen value is in its menu even if no row has it, so no filter is hidden.
      const options = [...new Set(values).add(choices[name])]
        .filter(Boolean)
        .sort(collator.compare);
      if (options.length < 2 && !choices[name]) continue;
      const onchange = ({ target }) => update({ [name]: target.value });
      controls.push(choice(heading, say("any", { heading }), options, choices[name], onchange));
    }
    const hint = { placeholder: say("search"), ariaLabel: say("search") };
    const oninput = ({ target }) => update({ search: target.value });
    controls.push(
      element("input", { type: "search", value: choices.search ?? "", oninput, ...hint }),
    );
  }
  update();
  if (block.if_any && !rows.length) return null;
  if (block.top_of?.count) {
    actions.append(element("a", { href: link(block.top_of.tab) }, say("see_all", block.top_of)));
  }
  const head = element(
    "thead",
    { hidden: !columns[0].values.length },
    element("tr", {}, ...headings),
  );
  const grid = element("div", { className: "scroll" }, element("table", {}, head, body));
  const note = [block.note, source.note].filter(Boolean).join(" ");
  const made = card(
    { ...block, note },
    [...(block.controls ?? []), ...controls, actions],
    onPaper,
    grid,
    pager,
  );
  made.dataset.list = id;
  return Object.assign(made, { showAll, showPage });
}

const tables = () => main.querySelectorAll("[data-list]");
addEventListener("beforeprint", () => tables().forEach((table) => table.showAll()));
addEventListener("afterprint", () => tables().forEach((table) => table.showPage()));
