// The views that are no tab: an area, a search, and the sheets that are printed one to a page.

const MOST_SHEETS = 200;
const MOST_SHEET_FIGURES = 20;
const ORDER_PLACE = [
  "area",
  "name",
  "office",
  "manager",
  "assigned_to",
  "meter",
  "customer",
  "customer_name",
  "address",
];
const ORDER_FINDING = [
  "cause",
  "since",
  "kwh_per_day",
  "confidence",
  "evidence",
  "shortlist",
  "action",
  "remark",
];

// An area without a view of its own has its rows of the lists, and the command that draws the rest.
async function areaView({ area = "" }) {
  const view = await part(`area/${area}`);
  if (view) return { ...view, area };
  const areas = contents.tabs.areas && byName((await part("table/areas")).columns);
  const row = areas ? areas.area.values.indexOf(area) : -1;
  if (row < 0) return { title: area, blocks: [{ kind: "banner", title: say("no_area") }] };
  const lists = (await part("brief")).blocks.map((block) => ({ ...block, only: { area } }));
  const how = { kind: "node", node: commandBlock(say("area_figures"), area) };
  const name = areas.name?.values[row];
  return { title: name ?? area, subtitle: name && area, area, blocks: [...lists, how] };
}

// A search goes through all offices, whichever is chosen.
async function findScreen({ text = "" }) {
  const lists = (await part(frame.served ? "view/areas" : "brief")).blocks.slice(0, 1);
  if (contents.tabs.worklist) lists.push((await part("view/worklist")).blocks[0]);
  const matches = async (block) => {
    const keep = containing((await part(block.source)).columns, text);
    return { ...block, keep, searched: false, orders: false, rows: 10, if_any: true };
  };
  const blocks = await Promise.all(lists.map(matches));
  const meters = await part(frame.served ? `find/${text}` : "meters");
  if (meters?.columns.length) {
    const { columns } = meters;
    const keep = containing(
      columns.filter(({ name }) => ["meter", "customer"].includes(name)),
      text,
    );
    const note = [meters.note, say("names_note")].filter(Boolean).join(" ");
    blocks.splice(1, 0, {
      kind: "table",
      id: "meters",
      title: say("meters"),
      rows: 10,
      columns,
      keep,
      note,
    });
  } else blocks[0].if_any = false;
  return { title: say("found", { text }), blocks };
}

// A row's headings and values, for those of the names that it has a value for.
function rowFacts(columns, row, names) {
  const table = byName(columns);
  const known = names.map((name) => table[name]).filter((column) => column?.values[row] != null);
  return known.map((column) => [column.heading, formatter(column)(column.values[row])]);
}

// The rows of a list that the link chooses: those on show there, or those of one case or area.
async function sheetRows(list, query) {
  const { columns } = (await part(`table/${list}`)) ?? { columns: [{ values: [] }] };
  const only = { office: query.office, area: query.area, case: query.case };
  if (query.case || query.area) delete only.office;
  const rows = chosenRows(columns, { ...choicesOf(list, query), ...only });
  const ranks = byName(columns).rank?.values;
  return [columns, query.rank ? rows.filter((row) => String(ranks[row]) === query.rank) : rows];
}

function sheetsView(title, count, sheets) {
  const print = element("button", { onclick: () => window.print() }, say("print"));
  const said =
    count > MOST_SHEETS
      ? say("first_rows", { shown: MOST_SHEETS, count })
      : say("row_count", { count });
  const node = element("p", { className: "actions note" }, count > 0 && print, said);
  return { title, sheets: true, blocks: [{ kind: "node", node }, ...sheets] };
}

async function ordersScreen(query) {
  const [columns, rows] = await sheetRows("worklist", query);
  const meters = (await part("table/worklist_meters"))?.columns ?? [];
  const keys = meters[0]?.values.map((area, row) => JSON.stringify([area, meters[1].values[row]]));
  const order = async (row) => {
    const finding = rowOf(columns, row);
    const meter = keys?.indexOf(JSON.stringify([finding.area, finding.meter]));
    const area = rows.length <= MOST_SHEET_FIGURES && (await part(`area/${finding.area}`));
    const outcomes = ["confirmed", "not_found", "other_cause"].map(
      (code) => `☐\u00a0${say(`outcome_${code}`)}`,
    );
    return {
      kind: "sheet",
      title: say("order"),
      case: finding.case,
      sections: [
        [
          ...rowFacts(columns, row, ORDER_PLACE),
          ...rowFacts(meters, meter, ["multiplier", "read_on", "import_end", "export_end"]),
        ],
        rowFacts(columns, row, ORDER_FINDING),
      ],
      figure: area?.blocks?.find((block) => block.kind === "finding" && block.rank === finding.rank)
        ?.figure,
      blanks: [
        [say("outcome"), outcomes.join("\u2003\u2003")],
        [say("register_on_site"), ""],
        [say("found_on_site"), "\n\n"],
        [say("order_fixed_on"), ""],
        [say("order_checked_by"), ""],
      ],
      note: say("order_note"),
    };
  };
  return sheetsView(
    say("orders"),
    rows.length,
    await Promise.all(rows.slice(0, MOST_SHEETS).map(order)),
  );
}

async function statementsScreen(query) {
  const [columns, rows] = await sheetRows("back_billing", query);
  const names = columns.map(({ name }) => name);
  const statement = (row) => ({
    kind: "sheet",
    title: say("statement"),
    case: rowOf(columns, row).case,
    sections: [names.slice(1, names.indexOf("cause")), names.slice(names.indexOf("cause"))].map(
      (some) => rowFacts(columns, row, some),
    ),
    blanks: [
      [say("worked_by"), ""],
      [say("approved_by"), ""],
      [say("customer_signature"), ""],
    ],
    note: say("statement_note"),
  });
  return sheetsView(say("statements"), rows.length, rows.slice(0, MOST_SHEETS).map(statement));
}

function sheetBlock(block, context) {
  const controls = block.case ? hooks.caseControls(block.case, { case: block.case }) : [];
  const figure = block.figure && {
    ...block.figure,
    variants: block.figure.variants.slice(0, 1),
    note: "",
  };
  return card(
    block,
    [
      element("span", { className: "actions" }, ...controls),
      block.case && element("strong", {}, block.case),
    ],
    ...block.sections.map(facts),
    figure && figureBlock(figure, context),
    Object.assign(facts(block.blanks), { className: "blanks" }),
  );
}

const SCREENS = {
  area: areaView,
  find: findScreen,
  orders: ordersScreen,
  statements: statementsScreen,
};
