-- For wrk: each request has a new key, and each answer must be a first one, under a rate limit.
wrk.method = "POST"
wrk.headers["Content-Type"] = "application/json"

local run, sent, threads = nil, 0, {}
right = 0

function setup(thread)
  table.insert(threads, thread)
end

function init(args)
  run, wrk.headers["Authorization"], wrk.body = args[1], args[2], args[3]
end

function request()
  sent = sent + 1
  wrk.headers["Idempotency-Key"] = run .. "-" .. sent
  return wrk.format()
end

function response(status, headers, body)
  local replayed = headers["idempotent-replayed"] or headers["idempotency-replayed"]
  if status == 200 and headers["x-ratelimit-remaining"] and not replayed and body:find('"order"') then
    right = right + 1
  end
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "right": %d, "lost": %d, "microseconds": %d, "p99": %d}',
    summary.requests, threads[1]:get("right"),
    errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration, latency:percentile(99)))
end
