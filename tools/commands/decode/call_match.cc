#include <algorithm>
#include <cerrno>
#include <map>

#include "portcap/base/text.h"
#include "portcap/tools/commands/decode/matchers.h"
#include "portcap/tools/commands/decode/pattern.h"

namespace portcap::decode {
namespace {

// From the subject of some rows, to the calls that those rows explain.
constexpr std::pair<std::string_view, std::string_view> kCallGroups[] = {
    {"ibv_modify_qp", "ibv_modify_qp ib_modify_qp mlx5dv_devx_qp_modify rdma_init_qp_attr"},
    {"ibv_create_ah", "ibv_create_ah ibv_create_ah_from_wc rdma_create_ah fi_av_insert"},
    {"ibv_reg_mr",
     "ibv_reg_mr ibv_reg_mr_iova ibv_reg_mr_iova2 ibv_rereg_mr ibv_exp_reg_mr "
     "mlx5dv_devx_umem_reg ib_umem_get fi_mr_reg fi_mr_regattr"},
    {"ibv_reg_dmabuf_mr", "ibv_reg_dmabuf_mr mlx5dv_reg_dmabuf_mr"},
    {"ibv_create_cq", "ibv_create_cq ibv_create_cq_ex ibv_resize_cq mlx5dv_create_cq fi_cq_open"},
    {"ibv_create_qp",
     "ibv_create_qp ibv_create_qp_ex ibv_exp_create_qp rdma_create_qp "
     "rdma_create_qp_ex mlx5dv_create_qp efadv_create_qp_ex ib_create_qp"},
    {"ibv_open_device", "ibv_open_device mlx5dv_open_device fi_domain fi_fabric"},
    {"ibv_get_device_list", "ibv_get_device_list rdma_get_devices"},
    {"rdma_resolve_addr", "rdma_resolve_addr rdma_getaddrinfo"},
    {"rdma_resolve_route", "rdma_resolve_route"},
    {"rdma_bind_addr", "rdma_bind_addr rdma_listen"},
    {"rdma_connect", "rdma_connect rdma_connect_locked rdma_establish fi_connect"},
    {"rdma_accept", "rdma_accept fi_accept"},
    {"rdma_create_event_channel", "rdma_create_event_channel rdma_create_id"},
    {"fi_getinfo", "fi_getinfo"},
    {"allocating",
     "ibv_alloc_pd ibv_create_srq ibv_create_srq_ex ibv_create_comp_channel "
     "ibv_alloc_dm ibv_alloc_mw ibv_alloc_td ibv_open_xrcd rdma_create_ep "
     "mlx5dv_devx_alloc_uar mlx5dv_devx_obj_create fi_endpoint fi_enable fi_av_open"},
    {"querying",
     "ibv_query_device ibv_query_device_ex ibv_query_port ibv_query_gid "
     "ibv_query_gid_ex ibv_query_pkey ibv_query_qp efadv_query_device "
     "mlx5dv_query_device mlx5dv_devx_general_cmd"},
    {"posting",
     "ibv_post_send ibv_post_recv ibv_post_srq_recv ibv_wr_complete ib_post_send "
     "ib_post_recv rdma_post_send rdma_post_recv"},
    {"waiting",
     "ibv_poll_cq ibv_get_cq_event ibv_req_notify_cq ibv_get_async_event "
     "rdma_get_cm_event fi_cq_read"},
    {"releasing",
     "ibv_dereg_mr ibv_dealloc_pd ibv_destroy_qp ibv_destroy_cq ibv_destroy_srq "
     "ibv_destroy_ah ibv_close_device rdma_destroy_id rdma_disconnect"},
    {"tuning", "ibv_set_ece ibv_query_ece rdma_set_option mlx5dv_devx_obj_modify"},
    {"joining", "rdma_join_multicast ibv_attach_mcast"},
    {"forking", "ibv_fork_init"}};

// From a Pattern for what programs say in place of a call's name, to the call.
constexpr std::pair<std::string_view, std::string_view> kCallWords[] = {
    {"modify qp|modifying qp|connecting qp|modify hw qp", "ibv_modify_qp"},
    {"qp & to rtr|to rts|to init", "ibv_modify_qp"},
    {"rst2init|init2rtr|rtr2rts", "ibv_modify_qp"},
    {"create ah|create address handler|allocate hw ah", "ibv_create_ah"},
    {"dereg mr|deregister mr", "ibv_dereg_mr"},
    {"dmabuf|dma buf & mr", "ibv_reg_dmabuf_mr"},
    {"reg mr|register mr|allocate mr|create mr|gpu mr|register memory region", "ibv_reg_mr"},
    {"register memory|register address|memory registration|register buffer & @rdma", "ibv_reg_mr"},
    {"create cq|create cqs|receiver cq", "ibv_create_cq"},
    {"create qp|creating qp|new qp|old qp|create rc qp|create ud qp", "ibv_create_qp"},
    {"allocate pd|alloc pd|allocate protection domain", "ibv_alloc_pd"},
    {"create srq", "ibv_create_srq"},
    {"net ofi & open av", "fi_av_open"},
    {"net ofi & new endpoint|allocate endpoint", "fi_endpoint"},
    {"net ofi & enable endpoint", "fi_enable"},
    {"net ofi & open cq", "fi_cq_open"},
    {"net ofi & access domain", "fi_domain"},
    {"net ofi & register memory", "fi_mr_regattr"},
    {"destroy qp", "ibv_destroy_qp"},
    {"destroy cq", "ibv_destroy_cq"},
    {"deallocate pd", "ibv_dealloc_pd"},
    {"couldn t post send|to post send|post send error", "ibv_post_send"},
    {"couldn t post recv|to post recv|post recv error", "ibv_post_recv"},
    {"poll cq failed|to poll cq", "ibv_poll_cq"},
    {"query gid|get local gid|read sgid", "ibv_query_gid"},
    {"query port & @rdma|attributes", "ibv_query_port"},
    {"query device & @rdma", "ibv_query_device"},
    {"get context for & couldn t", "ibv_open_device"},
    {"open device & @rdma", "ibv_open_device"},
    {"resolve rdma cm address|rdma address resolution", "rdma_resolve_addr"},
    {"resolve rdma cm route|rdma route resolution", "rdma_resolve_route"},
    {"bind address failed|bind rdma cm address|binding cm id", "rdma_bind_addr"},
    {"failure connecting & cmatose|udaddy", "rdma_connect"},
    {"accept rdma cm connection", "rdma_accept"},
    {"create rdma cm event channel", "rdma_create_event_channel"},
    {"get ib devices list|get rdma device list", "ibv_get_device_list"},
    {"gid attrs|ncclibrocegetversionnum", "reading gid_attrs"}};

// These are failures as they stand.
constexpr std::pair<std::string_view, std::string_view> kComplaints[] = {
    {"no ib devices found", "ibv_get_device_list"},
    {"net ib no device found", "ibv_get_device_list"},
    {"no rdma devices found", "ibv_get_device_list"},
    {"did not detect devices", "ibv_get_device_list"},
    {"no userspace device specific driver found", "ibv_get_device_list"},
    {"rlimit memlock is", "ibv_reg_mr"}};

std::optional<LogMatch> CallNamed(std::string_view name) {
  static const auto topics = [] {
    std::map<std::string_view, std::string_view> all;
    for (const auto& [topic, calls] : kCallGroups) {
      for (const std::string_view call : Split(calls, ' ')) all.emplace(call, topic);
    }
    return all;
  }();
  if (name.starts_with("wrap_")) name.remove_prefix(5);
  const auto found = topics.find(name);
  if (found == topics.end()) return std::nullopt;
  return LogMatch{.subject = found->first, .topic = found->second};
}

bool SaysFailure(const Tokens& words) {
  static const Pattern failure(
      "failed|fail|fails|failure|couldn t|could not|cannot|can t|unable|error & "
      "!calls 0 failed|passed 0 failed|ok 0 failed|no error|without "
      "error|succeeded|successful|successfully");
  // "errno 0" beside "failed" is a failure whose errno was lost, but "failed: 0" is a tally.
  return failure.Fits(words) && words.NumberAfter({"failed"}) != 0 &&
         (words.NumberAfter({"error"}) != 0 || words.Has("failed"));
}

// Negative, or -1 if the words say only that errno was set.
std::optional<int> ErrnoIn(const Tokens& words) {
  std::optional<int> status = words.NamedErrno();
  if (!status) {
    status = words.NumberAfter({"errno", "error", "err", "ret", "rc", "failed with", "failed"});
  }
  if (!status && words.NumberAfter({"returned"}).value_or(0) < 0)
    status = words.NumberAfter({"returned"});
  if (!status && words.LeadingNumber().value_or(0) < 0) status = words.LeadingNumber();
  return status.value_or(0) != 0 ? std::optional(AsErrno(*status)) : std::nullopt;
}

// The line may show which use of the call failed, and that narrows the causes.
LogMatch WithDetails(LogMatch match, std::optional<int> status, const Tokens& line) {
  // NVSHMEM puts what the call returned before the call's name.
  if (!status && match.topic == "ibv_modify_qp") {
    const int given = line.NumberAfter({"non zero status"}).value_or(0);
    // Its own codes are all below EINVAL.
    if (given >= EINVAL) status = -given;
  }
  if (status != -1 || line.HasAny({"operation not permitted", "eperm"})) match.status = status;
  const bool refused = match.status.value_or(-EINVAL) == -EINVAL;
  if (match.topic == "ibv_modify_qp" && refused) {
    if (line.HasAny({"to rts", "next state rts", "dci rts"})) match.topic = "moving to RTS";
    if (line.HasAny({"to init", "next state init", "dci init"})) match.topic = "moving to INIT";
  }
  // perftest has one message for both calls, and only the dma-buf call gives this errno.
  if (match.subject == "ibv_reg_mr" && match.status == -EPROTONOSUPPORT)
    match.subject = match.topic = "ibv_reg_dmabuf_mr";
  if (match.topic == "ibv_reg_mr" && match.status != -ENOMEM &&
      line.HasAny({"gpu mr", "gpu memory", "gpu buffer", "cuda", "rocm", "device memory"})) {
    match.topic = "registering GPU memory";
  }
  return match;
}

Tokens Joined(std::span<const std::string_view> names) {
  std::string text;
  for (const std::string_view name : names) text.append(name).push_back(' ');
  return Tokens(text);
}

// A line may name several calls, such as a caller and what it called. The failure belongs to the
// call that it follows. Failing that, it belongs to the call that comes just after it.
std::optional<LogMatch> FindNamedCall(const Tokens& line) {
  constexpr std::size_t kWordsBefore = 4;
  if (!line.HasAny({"ibv", "rdma", "fi", "ib", "mlx5dv", "efadv"})) return std::nullopt;
  const std::vector<std::string_view> names = line.Names();
  const std::span<const std::string_view> all(names);
  const auto is_call = [](std::string_view name) { return CallNamed(name).has_value(); };
  std::optional<LogMatch> after_failure;
  for (auto call = std::ranges::find_if(all, is_call); call != all.end();) {
    const auto next = std::find_if(call + 1, all.end(), is_call);
    const Tokens rest = Joined({call + 1, next});
    const std::optional<int> status = ErrnoIn(rest);
    if (status || SaysFailure(rest)) return WithDetails(*CallNamed(*call), status, line);
    const std::span<const std::string_view> before(all.begin(), call);
    if (!after_failure && SaysFailure(Joined(before.last(std::min(before.size(), kWordsBefore)))))
      after_failure = WithDetails(*CallNamed(*call), std::nullopt, line);
    call = next;
  }
  return after_failure;
}

std::optional<LogMatch> FindDescribedCall(const Tokens& line) {
  static const auto patterns = [] {
    std::vector<std::pair<Pattern, std::string_view>> all;
    for (const auto& [words, call] : kCallWords) all.emplace_back(Pattern(words), call);
    return all;
  }();
  if (!SaysFailure(line)) return std::nullopt;
  for (const auto& [pattern, call] : patterns) {
    if (pattern.Fits(line)) {
      return WithDetails(CallNamed(call).value_or(LogMatch{call}),
                         ErrnoIn(line.AfterFirstWord().value_or(line)), line);
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<LogMatch> FindCall(const Tokens& line) {
  for (const auto& [phrase, call] : kComplaints) {
    if (line.Has(phrase)) return CallNamed(call);
  }
  const std::optional<LogMatch> named = FindNamedCall(line);
  return named ? named : FindDescribedCall(line);
}

std::optional<LogMatch> ReadCall(const Tokens& line) {
  const std::vector<std::string_view> names = line.Names();
  if (names.empty() || names.size() > 2) return std::nullopt;
  std::optional<LogMatch> match = CallNamed(names.front());
  if (!match || names.size() == 1) return match;
  const int status = Tokens(names.back()).LeadingNumber().value_or(0);
  return status != 0 ? std::optional(WithDetails(*match, AsErrno(status), line)) : std::nullopt;
}

}  // namespace portcap::decode
