// Keeps a session's token, with which a participant resumes.

const NUM_TOKEN_BYTES = 24;

export function createToken() {
  const bytes = crypto.getRandomValues(new Uint8Array(NUM_TOKEN_BYTES));
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}

// A named participant resumes in any tab of this browser. An anonymous one resumes only in this
// tab, so that the next person at a lab's computer gets a new session.
export function createTokenStore(study, participant) {
  const key = `${study.key}/${participant}`;
  const isSharedByTabs = participant && !study.allowsRepeated;
  const accessStorage = (accessFn) => {
    try {
      return accessFn(isSharedByTabs ? localStorage : sessionStorage);
    } catch {
      return null; // A crowdsourcing platform's frame may forbid storage.
    }
  };
  // The history entry serves where storage is forbidden, but does not survive an error page.
  return {
    get: () => history.state?.[key] ?? accessStorage((storage) => storage.getItem(key)),
    set(token) {
      history.replaceState({ [key]: token }, "");
      accessStorage((storage) => storage.setItem(key, token));
    },
    // After the last trial, a reload still shows the code, but a new visit in this tab starts anew.
    release() {
      if (!isSharedByTabs) accessStorage((storage) => storage.removeItem(key));
    },
    clear: () => history.replaceState(null, ""),
  };
}
