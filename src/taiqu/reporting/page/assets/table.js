// A table that can be searched, sorted, filtered and paged. Only the rows on show become elements.

const PAGE_ROWS = 50;
const collator = new Intl.Collator(document.documentElement.lang, { numeric: true });

function formatter(column) {
  if (column.digits === undefined) return String;
  const { format } = new Intl.NumberFormat("en", {
    style: column.percent ? "percent" : "decimal",
    minimumFractionDigits: column.digits,
    maximumFractionDigits: column.digits,
  });
  return format;
}

function cell(table, column, row, format) {
  const value = column.values[row];
  const kind = column.digits !== undefined ? "number" : column.prose ? "prose" : "";
  if (value === null) return element("td", { className: kind });
  let content = [format(value)];
  if (column.name === "area" || (column.name === "cause" && table.area)) {
    const target = { area: table.area.values[row] };
    if (column.name === "cause") target.finding = table.rank.values[row];
    content = [element("a", { href: link("area", target) }, ...content)];
  }
  if (column.colours?.[value]) {
    const dot = element("span", { className: "dot" });
    dot.style.background = column.colours[value];
    content.unshift(dot);
  }
  return element("td", { className: kind, title: kind ? "" : value }, ...content);
}

function sorted(rows, column, direction) {
  const compare = column.digits === undefined ? collator.compare : (a, b) => a - b;
  const { values } = column;
  const known = rows.filter((row) => values[row] !== null);
  known.sort((a, b) => direction * compare(values[a], values[b]));
  return known.concat(rows.filter((row) => values[row] === null));
}

function matching(columns, table, { search, ...equal }) {
  let rows = [...columns[0].values.keys()];
  for (const [name, value] of Object.entries(equal)) {
    if (value && table[name]) rows = rows.filter((row) => table[name].values[row] === value);
  }
  const texts = columns.filter((column) => column.digits === undefined);
  for (const word of (search ?? "").toLowerCase().split(/\s+/).filter(Boolean)) {
    rows = rows.filter((row) => texts.some((c) => c.values[row]?.toLowerCase().includes(word)));
  }
  return rows;
}

async function tableBlock(block, query) {
  const columns = block.columns ?? (await unpack(block.source));
  const table = Object.fromEntries(columns.map((column) => [column.name, column]));
  const shown = (block.show ?? Object.keys(table)).map((name) => table[name]).filter(Boolean);
  const formats = shown.map(formatter);
  const size = block.first ?? block.rows ?? PAGE_ROWS;
  // Choices outlive the view, so that Back returns to the same rows.
  const state = remembered(block.title, { filters: { ...query }, start: 0 });
  const body = element("tbody");
  const pager = element("div", { className: "pager note" });
  let rows;

  function show() {
    const page = rows.slice(state.start, state.start + size);
    const line = (row) => shown.map((column, n) => cell(table, column, row, formats[n]));
    body.replaceChildren(...page.map((row) => element("tr", {}, ...line(row))));
    const turn = (label, start, disabled) =>
      element("button", { disabled, onclick: () => ((state.start = start), show()) }, label);
    const end = state.start + page.length;
    pager.className = rows.length ? "pager note" : "empty";
    if (!rows.length) pager.replaceChildren(columns[0].values.length ? say("no_match") : block.empty);
    else if (block.first || rows.length <= size) pager.replaceChildren();
    else
      pager.replaceChildren(
        say("rows_shown", { first: state.start + 1, last: end, count: rows.length }),
        turn(say("previous"), state.start - size, !state.start),
        turn(say("next"), end, end === rows.length),
      );
  }

  function update(start = 0) {
    rows = matching(columns, table, state.filters);
    if (state.by) rows = sorted(rows, table[state.by], state.direction);
    headings.forEach((th, n) => {
      if (shown[n].name !== state.by) th.removeAttribute("aria-sort");
      else th.setAttribute("aria-sort", state.direction > 0 ? "ascending" : "descending");
    });
    state.start = start;
    show();
  }

  const headings = shown.map((column) => {
    const number = column.digits !== undefined;
    const onclick = () => {
      state.direction = state.by === column.name ? -state.direction : number ? -1 : 1;
      state.by = column.name;
      update();
    };
    const onkeydown = (event) => event.key === "Enter" && onclick();
    const sortable = block.first ? {} : { tabIndex: 0, onclick, onkeydown };
    return element("th", { className: number ? "number" : "", ...sortable }, column.heading);
  });

  const filter = (name) => (event) => ((state.filters[name] = event.target.value), update());
  const controls = [];
  if (block.searched) {
    for (const { name, heading, values } of shown.filter((column) => column.choice)) {
      const options = [...new Set(values)].filter(Boolean).sort(collator.compare);
      const all = say("any", { heading });
      controls.push(choice(heading, all, options, state.filters[name], filter(name)));
    }
    const hint = { placeholder: say("search"), ariaLabel: say("search") };
    const value = state.filters.search ?? "";
    controls.push(element("input", { type: "search", value, oninput: filter("search"), ...hint }));
  }
  update(state.start);
  if (block.more && rows.length) {
    controls.push(element("a", { href: link(block.more) }, say("see_all", { count: rows.length })));
  }
  const head = element("thead", { hidden: !columns[0].values.length }, element("tr", {}, ...headings));
  const grid = element("div", { className: "scroll" }, element("table", {}, head, body));
  return card(block, controls, grid, pager);
}
