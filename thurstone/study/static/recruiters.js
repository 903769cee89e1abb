// What Prolific, SONA and Mechanical Turk put in the study's URL, and expect back.

const MTURK_PREVIEW_ID = "ASSIGNMENT_ID_NOT_AVAILABLE";

const query = new URLSearchParams(location.search);

export const isPreview = query.get("assignmentId") === MTURK_PREVIEW_ID;

// Returns the participant's id, or "" if the URL has none or only a placeholder for one.
export function getParticipantId(study) {
  const placeholder = new RegExp(study.placeholderPattern);
  const values = study.idParameters.map((name) => query.get(name)?.trim());
  return values.find((value) => value && !placeholder.test(value)) ?? "";
}

// Returns where an ExternalQuestion is submitted, or null. Anyone can write a link, so the host
// must be Mechanical Turk's or this page's own.
export function getMturkUrl() {
  if (!query.get("assignmentId")) return null;
  let url;
  try {
    url = new URL("/mturk/externalSubmit", query.get("turkSubmitTo"));
  } catch {
    return null;
  }
  const isMturk = url.protocol === "https:" && url.hostname.endsWith(".mturk.com");
  const isOwnHost = url.protocol === location.protocol && url.hostname === location.hostname;
  return isMturk || isOwnHost ? url.href : null;
}

// `fields` become the assignment's answer, which must not be empty.
export function submitToMturk(fields) {
  const form = document.createElement("form");
  Object.assign(form, { method: "post", action: getMturkUrl() });
  const values = { assignmentId: query.get("assignmentId"), ...fields };
  for (const [name, value] of Object.entries(values)) {
    form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  document.body.append(form);
  form.submit();
}
