// Thresholds, and the answers that the settings file holds.

function thresholdsForm(thresholds) {
  const lines = thresholds.map(({ name, label, unit, value, default: usual }) => {
    const input = element("input", {
      type: "number",
      step: "any",
      name,
      value,
      placeholder: usual ?? "",
    });
    const note = element(
      "span",
      { className: "note" },
      say("default", { value: `${usual ?? say("automatic")}${unit}` }),
    );
    return element(
      "label",
      { className: "threshold" },
      element("span", {}, label),
      input,
      element("span", {}, unit),
      note,
    );
  });
  async function save(values) {
    const typed = ({ name }) => (values.get(name) === "" ? null : Number(values.get(name)));
    const edited = thresholds.filter((each) => typed(each) !== each.value);
    await post("set_thresholds", {
      shown: Object.fromEntries(edited.map((each) => [each.name, typed(each)])),
    });
    notify(say("thresholds_saved"));
    checkFiles();
    await show();
  }
  return form(say("save"), save, element("div", { className: "thresholds" }, ...lines));
}

function keptAnswer({ key, text, comment }) {
  const forget = button(say("forget"), () => post("forget", { key }).then(() => show()));
  return row(forget, comment, element("code", {}, text));
}

hooks.screens.settings = {
  label: say("tab_settings"),
  async show() {
    const title = say("tab_settings");
    const settings = await get("settings").catch((error) => ({ error }));
    if (settings.error)
      return { title, blocks: [{ kind: "banner", title: settings.error.message }] };
    const { thresholds, others, file } = settings;
    const panels = [
      panel(say("thresholds"), thresholdsForm(thresholds)),
      panel(
        say("kept_answers"),
        paragraph(say(others.length ? "kept_hint" : "kept_none"), "note"),
        ...others.map(keptAnswer),
      ),
      paragraph(say("settings_in", { file }), "note"),
    ];
    return { title, blocks: panels.map(node) };
  },
};
