// Assigning a case, and recording what the crew found.

const OUTCOMES = ["confirmed", "not_found", "other_cause"];

function personInput(name, value) {
  const input = element("input", { name, value: value ?? "", maxLength: 100, autocomplete: "off" });
  input.setAttribute("list", "people");
  return input;
}

function earlierAnswer({ answered_on, outcome, by, fixed_on, note }) {
  const fixed = fixed_on && `${say("fixed_on")} ${fixed_on}`;
  const facts = [answered_on, say(`outcome_${outcome}`), by, fixed, note];
  return element("li", {}, facts.filter(Boolean).join(" · "));
}

async function openCase(id) {
  const { case: facts, answers, people } = await get("case", { case: id });
  // "Saved" is said only once the server has committed it.
  const saving = (path, valuesOf) => async (values) => {
    await post(path, { case: id, ...valuesOf(values) });
    opened.close();
    notify(say("case_saved", { id }));
    await sync();
  };
  const assignment = form(
    say("assign"),
    saving("assign", (values) => ({ person: values.get("person") })),
    field(say("assigned_to"), personInput("person", facts.assigned_to)),
  );
  const outcomes = OUTCOMES.map((value) => {
    const input = element("input", { type: "radio", name: "outcome", value, required: true });
    input.checked = value === facts.outcome;
    return element("label", { className: "option" }, input, say(`outcome_${value}`));
  });
  const answer = form(
    say("save_answer"),
    saving("answer_case", (values) =>
      Object.fromEntries([...values].map(([name, text]) => [name, text || null])),
    ),
    element("h3", {}, say("crew_found")),
    row(...outcomes),
    row(
      field(
        say("fixed_on"),
        element("input", { type: "date", name: "fixed_on", value: facts.fixed_on ?? "" }),
      ),
      field(say("checked_by"), personInput("by", facts.by ?? facts.assigned_to)),
    ),
    field(
      say("answer_note"),
      element("textarea", { name: "note", rows: 2, maxLength: 2000, value: facts.note ?? "" }),
    ),
  );
  assignment.className = "inline";
  const opened = dialog(
    say("case_title", { id }),
    paragraph([facts.area, facts.cause, facts.meter].filter(Boolean).join(" · "), "note"),
    assignment,
    answer,
    answers.length && element("h3", {}, say("earlier_answers")),
    answers.length && element("ul", {}, ...answers.map(earlierAnswer)),
    element(
      "a",
      { href: link("orders", { case: id }), onclick: () => opened.close() },
      say("print_order"),
    ),
    element("datalist", { id: "people" }, ...people.map((name) => new Option(name))),
  );
}

hooks.caseControls = (id) => (id ? [button(say("handle_case"), () => openCase(id), "small")] : []);
