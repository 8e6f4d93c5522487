// CONNECTIONS users request URL back to back for SECONDS, or one user requests it once.
import http from 'k6/http';

const timed = { vus: Number(__ENV.CONNECTIONS), duration: `${__ENV.SECONDS}s` };
export const options = { ...(__ENV.SECONDS ? timed : {}), systemTags: [], discardResponseBodies: true };

export default function () {
  http.get(__ENV.URL);
}

/** @param {{ metrics: { http_reqs: { values: { count: number } } } }} data */
export function handleSummary(data) {
  return { stdout: `${JSON.stringify({ requests: data.metrics.http_reqs.values.count })}\n` };
}
