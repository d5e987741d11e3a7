// The desk's link to its server, and what every screen shares. It runs after the report's script.

const POLL_MS = { running: 700, otherwise: 4000 };
const desk = { state: null, files: null, checks: 0, closed: false, timer: 0 };
const strip = element("div", { className: "strip", role: "status" });
const toast = element("div", { className: "toast", role: "alert", hidden: true });
document.querySelector("header").after(strip);
document.body.append(toast);
history.replaceState(null, "", `/${location.hash}`); // Takes the key out of the address bar.

async function request(path, options) {
  const response = await fetch(path, options).catch(() => null);
  if (response?.ok) return response;
  const fault = (await response?.json().catch(() => null)) ?? { error: say("desk_gone") };
  throw Object.assign(new Error(fault.error), { code: fault.code, worded: true });
}

const withQuery = (path, query = {}) => `${path}?${new URLSearchParams(query)}`;
const get = async (path, query) => (await request(withQuery(path, query))).json();
const post = (path, values = {}) => request(path, { method: "POST", body: JSON.stringify(values) });
const paragraph = (text, className = "") => element("p", { className }, text);
const row = (...children) => element("div", { className: "row" }, ...children);
const field = (label, input) => element("label", { className: "field" }, label, input);
const node = (made) => made && { kind: "node", node: made };
const panel = (title, ...children) => card({ title, kind: "panel" }, [], ...children);

function notify(text, isError = false) {
  Object.assign(toast, { textContent: text, hidden: false, onclick: () => (toast.hidden = true) });
  toast.classList.toggle("error", isError);
  clearTimeout(toast.timer);
  toast.timer = setTimeout(toast.onclick, isError ? 20000 : 4000);
}

// The control is busy until the action ends. An error shows in the open dialog, or else on top.
async function attempt(control, action) {
  const inDialog = control.closest("dialog")?.querySelector(".fault");
  Object.assign(control, { disabled: true, ariaBusy: "true" });
  inDialog?.replaceChildren();
  try {
    await action();
  } catch (error) {
    if (inDialog?.isConnected) inDialog.textContent = error.message;
    else notify(error.message, true);
  } finally {
    Object.assign(control, { disabled: false, ariaBusy: null });
  }
}

function button(label, action, className = "") {
  const made = element("button", { type: "button", className }, label);
  made.onclick = () => attempt(made, action);
  return made;
}

function form(label, action, ...children) {
  const submit = element("button", { className: "primary" }, label);
  const onsubmit = (event) => {
    event.preventDefault();
    attempt(submit, () => action(new FormData(event.target)));
  };
  return element("form", { onsubmit }, ...children, row(submit));
}

function dialog(title, ...children) {
  const close = element("button", { onclick: () => made.close() }, say("close"));
  const top = element("div", { className: "top" }, element("h2", {}, title), close);
  const fault = element("p", { className: "fault", role: "alert" });
  const made = element("dialog", { onclose: () => made.remove() }, top, ...children, fault);
  document.body.append(made);
  made.showModal();
  return made;
}

const download = (path, query) => request(withQuery(path, query)).then(saveFile);

async function saveFile(response) {
  const name = response.headers.get("content-disposition").split("''")[1];
  const href = URL.createObjectURL(await response.blob());
  element("a", { href, download: decodeURIComponent(name) }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

// No screen waits for this: a large folder on a share takes long to list.
async function checkFiles() {
  const check = ++desk.checks;
  const files = await get("files").catch((error) => ({ error: error.message }));
  if (check !== desk.checks || JSON.stringify(files) === JSON.stringify(desk.files)) return;
  desk.files = files;
  showChanging();
}

// What changes while a view stays on the screen.
function showChanging() {
  if (!contents || !desk.state) return;
  document.querySelector(".file-changes")?.replaceChildren(...changeLines(desk.files));
  labelRunButton(document.querySelector(".run-button"));
  showProgress();
  showStrip();
}

function unreadCount() {
  const { new: added = [], changed = [], gone = [] } = desk.files ?? {};
  return added.length + changed.length + gone.length;
}

// One line under the header, on every tab, when something needs her attention.
function showStrip() {
  const { run, demo } = desk.state;
  const toStart = (label) => element("a", { href: link("start") }, label);
  const notices = [];
  if (demo)
    notices.push(
      row(
        say("demo_notice"),
        button(say("leave_demo"), () => setDemo(false)),
      ),
    );
  if (route().view !== "start") {
    const count = unreadCount();
    const runNow = () => button(say("run"), startRun);
    if (run.state === "running") notices.push(row(progressLine(run), toStart(say("details"))));
    else if (run.state === "asking") notices.push(row(say("asking"), toStart(say("go_answer"))));
    else if (["refused", "failed"].includes(run.state))
      notices.push(row(say("stopped"), toStart(say("details"))));
    else if (count)
      notices.push(row(say("unread_files", { count }), runNow(), toStart(say("details"))));
    else if (desk.files?.thresholds_changed) notices.push(row(say("thresholds_changed"), runNow()));
  }
  // A button that is replaced while it is pressed loses the click.
  const text = notices.map((notice) => notice.textContent).join("");
  if (text !== strip.textContent) strip.replaceChildren(...notices);
}

// Takes in what has happened on the server: in this tab, in another, or in a nightly run.
async function sync(redraw = false) {
  clearTimeout(desk.timer);
  if (desk.closed) return;
  try {
    const state = await get("state");
    const before = desk.state ?? state;
    desk.state = state;
    if (state.lang !== before.lang) return location.reload();
    const differs = (pick) => JSON.stringify(pick(state)) !== JSON.stringify(pick(before));
    const moved =
      redraw || differs(({ run, inputs, version }) => [run.id, run.state, inputs, version[1]]);
    if (moved || !desk.checks) {
      desk.files = null;
      checkFiles();
    }
    if (contents && differs(({ version }) => version)) await refresh();
    else if (contents && moved && route().view === "start") await show({ keepsPlace: true });
    showChanging();
  } catch (error) {
    strip.replaceChildren(paragraph(error.message, "fault"));
  }
  clearTimeout(desk.timer);
  desk.timer = setTimeout(sync, POLL_MS[desk.state?.run.state] ?? POLL_MS.otherwise);
}

async function quit() {
  if (!confirm(say(desk.state.run.state === "running" ? "quit_running" : "quit_sure"))) return;
  await post("quit");
  desk.closed = true;
  document.body.replaceChildren(paragraph(say("closed"), "empty"));
}

async function switchLanguage() {
  await post("set_language", { lang: desk.state.lang === "zh" ? "en" : "zh" });
  location.reload();
}

const firstSync = sync();
// Coming back from Explorer, she may have added files.
addEventListener("focus", () => desk.files && !desk.closed && checkFiles());

hooks.fetchPart = (name) => get("part", { name });
hooks.controls = () => {
  queueMicrotask(showChanging); // This is called just before each view is put in place.
  return [button(say("other_language"), switchLanguage), button(say("quit"), quit)];
};
hooks.tableControls = (block, filters) => [
  button(say("to_excel"), () => saveTable(block, filters)),
];

// A list of the fleet may be longer than the page holds, so the server picks its rows.
async function saveTable({ source, columns, title }, filters) {
  if (source)
    return download("list_xlsx", { name: source, filters: JSON.stringify(filters), title });
  const rows = chosenRows(columns, filters);
  const shown = columns.map((column) => ({ ...column, values: rows.map((n) => column.values[n]) }));
  const named = [route().query.area, title].filter(Boolean).join(" ");
  await saveFile(await post("shown_xlsx", { columns: shown, title: named }));
}
