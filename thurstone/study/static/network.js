// Requests to the study's server. All are safe to repeat, so they are retried until they succeed.

const INITIAL_TIMEOUT_MS = 5000;
const MAX_TIMEOUT_MS = 120000;
const MIN_RETRY_DELAY_MS = 250;
const MAX_RETRY_DELAY_MS = 4000;
const TRANSIENT_STATUSES = [408, 429];

export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// A rejection that a retry would not change. `textKey` names the page's text for it, if any.
class RequestError extends Error {
  constructor(status, { error, textKey }) {
    super(error);
    Object.assign(this, { status, textKey });
  }
}

// Calls `attemptFn` with an AbortSignal. Its timeout doubles on expiry, for slow connections.
export async function retryWithBackoff(attemptFn) {
  let timeoutMs = INITIAL_TIMEOUT_MS;
  for (let delay = MIN_RETRY_DELAY_MS; ; delay = Math.min(2 * delay, MAX_RETRY_DELAY_MS)) {
    const signal = AbortSignal.timeout(timeoutMs);
    try {
      return await attemptFn(signal);
    } catch (error) {
      if (error instanceof RequestError) throw error;
      if (signal.aborted) timeoutMs = Math.min(2 * timeoutMs, MAX_TIMEOUT_MS);
      await sleep(delay);
    }
  }
}

// Sends a POST request if there is a body, and otherwise a GET request.
export function requestJson(path, token, body) {
  return retryWithBackoff(async (signal) => {
    const response = await fetch(path, {
      method: body ? "POST" : "GET",
      headers: { "Content-Type": "application/json", "X-Session": token ?? "" },
      body: body && JSON.stringify(body),
      signal,
    });
    const content = await response.json();
    if (response.ok) return content;
    const isTransient = response.status >= 500 || TRANSIENT_STATUSES.includes(response.status);
    throw isTransient ? new Error(content.error) : new RequestError(response.status, content);
  });
}
