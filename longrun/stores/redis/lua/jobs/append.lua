local id, attempt, first, size = unpack(step)
local job, chunks = find(id), under .. 'chunks:' .. id
local verdict = verdict_on(job, attempt)
local is_fenced = verdict == 'lost' and math.floor(first / 2 ^ 32) ~= BLOB.LATE
if not job or is_fenced or not is_unfinished(job) then return verdict end
local held = job[BLOB_BYTES] or 0
if held + size <= FEW_BYTES then go_on_if_full()
elseif held + size >= free_memory() then return false end -- Its fair share, as for an account.
for at = 3, #ARGV do
  local added = call('HSET', chunks, string.format('%d', first + at - 3), ARGV[at])
  held = held + added * math.max(#ARGV[at], 1)
end
job[BLOB_BYTES] = held
outlive(chunks, math.max(job[ALIVE_UNTIL] - lease_now, 0) + job[KEEP])
resave(job)
if job[WATCHED] then announce(id) end
return verdict
