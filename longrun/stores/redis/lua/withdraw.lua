local id = ARGV[2]
local job = find(id)
if job and not is_unfinished(job[STATE]) then return end
-- The mark turns away a copy of the claim that is still on its way.
call('SET', under .. 'job:' .. id, '', 'PX', 900000)
if job then
  if holds_key(job) then call('DEL', under .. 'key:' .. job[KEY]) end
  call('ZREM', running_entry(job))
  drop_answer(answer_entry(job))
  announce(id)
end
