// A run: its button, its progress, and the questions that it stops to ask.

async function startRun() {
  await post("run");
  await sync(true);
}

function duration(seconds) {
  if (seconds < 90) return say("seconds", { count: Math.max(5, 5 * Math.round(seconds / 5)) });
  return say("minutes", { count: Math.round(seconds / 60) });
}

function progressLine({ lines, done, total, left_s }) {
  const bar = element("progress", done ? { value: done, max: total } : {});
  const texts = [lines[0] ?? say("working"), total > 1 && `${done} / ${total}`];
  if (left_s > 0) texts.push(say("time_left", { time: duration(left_s) }));
  return row(bar, texts.filter(Boolean).join(" · "));
}

function showProgress() {
  const [{ run }, place] = [desk.state, document.querySelector(".progress")];
  if (!place || run.state !== "running") return;
  const times = [say("elapsed", { time: duration(run.elapsed_s) })];
  if (run.last_took_s) times.push(say("last_took", { time: duration(run.last_took_s) }));
  const notices = run.notices.map((notice) => paragraph(notice, "fault"));
  place.replaceChildren(progressLine(run), ...notices, paragraph(times.join(" · "), "note"));
}

function sampleTable([headers, ...rows], marked) {
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      ...cells.map((text, n) =>
        element(tag, { className: headers[n] === marked ? "marked" : "" }, text),
      ),
    );
  const table = element(
    "table",
    {},
    line("th", headers),
    ...rows.map((cells) => line("td", cells)),
  );
  return element("div", { className: "scroll sample" }, table);
}

function questionBox({ message, choices, file, column, sample_rows }, number) {
  const options = choices.map(({ label }, value) =>
    element(
      "label",
      { className: "option" },
      element("input", { type: "radio", name: number, value, required: true }),
      label,
    ),
  );
  return element(
    "fieldset",
    { className: "question" },
    element(
      "legend",
      {},
      [say("question", { number: number + 1 }), file].filter(Boolean).join(" · "),
    ),
    paragraph(message),
    element(
      "div",
      { className: "beside" },
      element("div", {}, ...options),
      sample_rows.length && sampleTable(sample_rows, column),
    ),
  );
}

function questionsForm({ id, questions }) {
  async function save(values) {
    const chosen = questions.map((_, number) =>
      values.has(number) ? Number(values.get(number)) : null,
    );
    await post("answer_questions", { run: id, chosen });
    await sync(true);
  }
  return form(
    say("save_and_run"),
    save,
    paragraph(say("asking_why")),
    ...questions.map(questionBox),
  );
}

function runPanel() {
  const { run } = desk.state;
  const made = (...children) =>
    Object.assign(panel(say("step_run"), ...children), { id: run.state });
  if (run.state === "running") {
    const place = element("div", { className: "progress" });
    const cancel = button(say("cancel"), () => post("cancel").then(() => sync(true)));
    return made(place, row(cancel, paragraph(say("running_hint"), "note")));
  }
  if (run.state === "asking")
    return made(questionsForm(run), row(button(say("run_again"), startRun)));
  const outcome = {
    idle: () => [],
    done: () => [
      paragraph(
        say(run.failed ? "done_failed" : "done", { time: duration(run.took_s), count: run.failed }),
      ),
    ],
    cancelled: () => [paragraph(say("cancelled"))],
    refused: () => run.lines.map((line) => paragraph(line, "fault")),
    failed: () => [
      paragraph(run.lines[0], "fault"),
      paragraph(say("see_log", { file: run.log }), "note"),
    ],
  }[run.state]();
  return made(...outcome, row(button("", startRun, "run-button")));
}

function labelRunButton(made) {
  if (!made) return;
  const due =
    desk.state.run.state !== "done" || unreadCount() > 0 || desk.files?.thresholds_changed;
  made.textContent = say(due ? "run" : "run_anew");
  made.classList.toggle("primary", Boolean(due));
}
