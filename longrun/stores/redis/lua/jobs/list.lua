local below, count, owner = unpack(step)
local listed, jobs = under .. 'listed', {}
while true do
  local page = call('ZREVRANGEBYSCORE', listed, below, '-inf', 'WITHSCORES', 'LIMIT', 0, count)
  if #page == 0 then return jobs end
  for at = 1, #page, 2 do
    local job = find(page[at])
    if not job or job[STATE] == 'expired' then
      call('ZREM', listed, page[at])
    elseif not owner or job[OWNER] == owner then
      jobs[#jobs + 1] = seen(job)
      if #jobs == count then return jobs end
    end
  end
  below = '(' .. page[#page]
end
