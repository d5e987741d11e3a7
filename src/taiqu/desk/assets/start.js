// The first screen: which files to read, the run, and how the files were read.

const NAMED_FILES = 8;

async function setDemo(on) {
  await post("demo", { on });
  location.hash = "start";
  await sync(true);
}

async function chooseFolder() {
  const path = element("input", { name: "path", required: true, spellcheck: false });
  const [places, list, count] = [
    row(),
    element("div", { className: "folders" }),
    paragraph("", "note"),
  ];
  async function open(wanted) {
    const listing = await get("folders", { path: wanted });
    const up = listing.parent && button(say("folder_up"), () => open(listing.parent));
    path.value = listing.path;
    places.replaceChildren(up ?? "", ...listing.places.map((to) => button(to, () => open(to))));
    list.replaceChildren(...listing.folders.map(([name, to]) => button(name, () => open(to))));
    count.textContent = say("folder_tables", { count: listing.tables });
  }
  path.onchange = () => open(path.value).catch(() => {}); // A wrong path is refused on use.
  async function use(values) {
    await post("choose", { path: values.get("path") });
    opened.close();
    await sync(true);
  }
  await open(desk.state.inputs[0] ?? "").catch(() => open(""));
  const chooser = form(
    say("use_folder"),
    use,
    field(say("folder_path"), path),
    places,
    list,
    count,
  );
  const opened = dialog(say("choose_folder"), chooser);
}

async function addFiles(files) {
  const faults = [];
  let replaceAll;
  for (const [number, file] of files.entries()) {
    notify(say("copying", { file: file.name, number: number + 1, count: files.length }));
    const send = (more) =>
      request(withQuery("upload", { name: file.name, ...more }), { method: "PUT", body: file });
    try {
      await send(replaceAll && { replace: "" }).catch((error) => {
        if (error.code !== "desk.name_taken") throw error;
        replaceAll ??= confirm(say("replace_files", { file: file.name }));
        if (!replaceAll) throw error;
        return send({ replace: "" });
      });
    } catch (error) {
      faults.push(error.message);
    }
  }
  notify(
    [say("copied", { count: files.length - faults.length }), ...faults].join("\n"),
    faults.length > 0,
  );
  location.hash = "start";
  await sync(true);
}

function pickFiles() {
  const picker = element("input", { type: "file", multiple: true });
  picker.onchange = () => addFiles([...picker.files]);
  picker.click();
}

// Anywhere on the page: otherwise the browser leaves the desk to open the file.
addEventListener("dragover", (event) => event.preventDefault());
addEventListener("drop", (event) => {
  event.preventDefault();
  const items = [...event.dataTransfer.items];
  if (items.some((item) => item.webkitGetAsEntry()?.isDirectory)) notify(say("drop_folder"), true);
  else if (event.dataTransfer.files.length) addFiles([...event.dataTransfer.files]);
});

function way(name, control) {
  const hint = paragraph(say(`${name}_hint`), "note");
  return element(
    "div",
    { className: `way ${name}` },
    element("h3", {}, say(`${name}_title`)),
    hint,
    control,
  );
}

function changeLines(files) {
  if (!files) return [paragraph(say("checking_files"), "note")];
  if (files.error) return [paragraph(files.error, "fault")];
  const lines = ["new", "changed", "gone"]
    .filter((kind) => files[kind].length)
    .map((kind) => {
      const names =
        files[kind].slice(0, NAMED_FILES).join(", ") + (files[kind][NAMED_FILES] ? " …" : "");
      return element(
        "p",
        { className: "changes" },
        element("b", {}, say(`files_${kind}`, { count: files[kind].length })),
        names,
      );
    });
  const none = say(files.count ? "files_all_read" : "files_none", { count: files.count });
  return lines.length ? lines : [paragraph(none)];
}

function filesPanel() {
  const { inputs, demo, run } = desk.state;
  if (demo) return panel(say("step_files"), paragraph(say("demo_files", { folder: inputs[0] })));
  const pick = button(say("pick_files"), pickFiles);
  const tryDemo = button(say("try_demo"), () => setDemo(true));
  if (!inputs.length) {
    const choose = button(say("choose_folder"), chooseFolder, "primary");
    const ways = [way("folder", choose), way("drop", pick), way("demo", tryDemo)];
    return panel(say("step_files"), element("div", { className: "ways" }, ...ways));
  }
  const source = row(say("reading_from"), ...inputs.map((path) => element("code", {}, path)));
  const controls = [button(say("change_folder"), chooseFolder), pick, tryDemo];
  for (const control of controls) control.disabled = run.state === "running";
  return panel(
    say("step_files"),
    source,
    element("div", { className: "file-changes" }),
    row(...controls),
  );
}

function resultsPanel() {
  const offices = choice(say("office"), "", contents.offices, route().query.office);
  const office = button(say("save_office"), () =>
    download("office_zip", { office: offices.value }),
  );
  const [first] = Object.keys(contents.tabs);
  return panel(
    say("step_results"),
    row(
      element("a", { className: "button primary", href: link(first) }, say("see_results")),
      button(say("save_workbook"), () => download("workbook")),
      contents.offices.length > 0 && row(offices, office),
    ),
    paragraph(say("results_in", { folder: desk.state.out }), "note"),
  );
}

hooks.screens.start = {
  label: say("tab_start"),
  async show() {
    remember({}); // Or the first results would take its place as the home screen.
    await firstSync;
    const hasResults = Object.keys(contents.tabs).length > 0;
    const panels = [
      filesPanel(),
      desk.state.inputs.length && runPanel(),
      hasResults && resultsPanel(),
    ];
    const read = hasResults ? (await part("how_read")).blocks : [];
    return { title: say("tab_start"), blocks: [...panels.filter(Boolean).map(node), ...read] };
  },
};
