#include "agent/runtime/access_win32.h"

#include "common/os/text_win32.h"

struct sid {
    _Alignas(void *) BYTE bytes[SECURITY_MAX_SID_SIZE];
};

static struct sid known_sid(WELL_KNOWN_SID_TYPE type)
{
    struct sid sid = {0};
    CreateWellKnownSid(type, NULL, sid.bytes, &(DWORD){sizeof sid.bytes});
    return sid;
}

static bool read_identity(HANDLE token, struct identity *identity)
{
    struct {
        SID_AND_ATTRIBUTES head;
        struct sid room;
    } answer;
    DWORD size = 0;
    if (!GetTokenInformation(token, TokenUser, &answer, sizeof answer, &size) ||
        !CopySid(sizeof identity->user, identity->user, answer.head.Sid) ||
        !GetTokenInformation(token, TokenIntegrityLevel, &answer, sizeof answer, &size)) {
        return false;
    }
    identity->integrity = *GetSidSubAuthority(answer.head.Sid, 0);
    return true;
}

static bool read_own_identity(struct identity *identity)
{
    HANDLE token = NULL;
    if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) {
        return false;
    }
    bool ok = read_identity(token, identity);
    CloseHandle(token);
    return ok;
}

bool access_describe(struct access *access, struct error *err)
{
    struct sid administrators = known_sid(WinBuiltinAdministratorsSid);
    struct sid system = known_sid(WinLocalSystemSid);
    ACL *list = (ACL *)access->list;
    access->attributes =
        (SECURITY_ATTRIBUTES){sizeof access->attributes, &access->descriptor, FALSE};
    return (read_own_identity(&access->own) &&
            InitializeAcl(list, sizeof access->list, ACL_REVISION) &&
            AddAccessAllowedAce(list, ACL_REVISION, FILE_ALL_ACCESS, access->own.user) &&
            AddAccessAllowedAce(list, ACL_REVISION, FILE_ALL_ACCESS, administrators.bytes) &&
            AddAccessAllowedAce(list, ACL_REVISION, FILE_ALL_ACCESS, system.bytes) &&
            InitializeSecurityDescriptor(&access->descriptor, SECURITY_DESCRIPTOR_REVISION) &&
            SetSecurityDescriptorDacl(&access->descriptor, TRUE, list, FALSE) &&
            SetSecurityDescriptorControl(&access->descriptor, SE_DACL_PROTECTED,
                                         SE_DACL_PROTECTED)) ||
           error_windows(err, ERROR_FAILED, "cannot describe who may use the agent");
}

static bool is_member(HANDLE token, void *sid)
{
    BOOL member = FALSE;
    return CheckTokenMembership(token, sid, &member) && member;
}

bool access_admits(const struct access *access, HANDLE token)
{
    struct sid administrators = known_sid(WinBuiltinAdministratorsSid);
    struct identity peer;
    if (!read_identity(token, &peer)) {
        return false;
    }
    /* An administrator who is not elevated has the group only to be denied with. */
    return (peer.integrity >= SECURITY_MANDATORY_HIGH_RID &&
            is_member(token, administrators.bytes)) ||
           (peer.integrity >= access->own.integrity &&
            EqualSid(peer.user, (void *)access->own.user));
}
