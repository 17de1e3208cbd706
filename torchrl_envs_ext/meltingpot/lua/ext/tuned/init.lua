local function nothing() end
return {beforeLevel=nothing, afterLevel=nothing, expectSettings=nothing}
